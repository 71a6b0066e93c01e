//go:build !unix

package inferx

// drawsTable is false on Windows, where the CLI has an older display that cannot
// scroll a table which has outgrown the window.
func drawsTable() bool { return false }
