package cluster

// FirstInstall is what a machine has said of writing Talos to its disk. It is
// zero unless the machine was seen at that, and it outlasts the reboot that
// follows a failure, in which the machine itself forgets.
type FirstInstall struct {
	// BootID is the boot in which the install ran.
	BootID string
	// Said is its latest progress or error, redacted.
	Said string
	// Incurable is set if that is an error of the pull which no retry mends.
	Incurable bool
}
