package provider

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// Main is the plugin's program, which Pulumi starts. Given the one argument
// "schema", it prints the schema.
func Main() {
	// A large cluster's connections stay open for a whole run, and by default Go
	// would let garbage grow to match them. The ballast, which is never touched and so
	// takes no memory, keeps a small heap from being collected all the time.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
		defer runtime.KeepAlive(make([]byte, 32<<20))
	}
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if len(os.Args) != 2 || os.Args[1] != "schema" {
		os.Args = inferx.CapVerbosity(os.Args)
		return inferx.Serve(ctx, Name, Version, New())
	}
	schema, err := Schema(ctx)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(schema)
	return err
}
