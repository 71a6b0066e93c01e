// Command pulumi-resource-talos-native is the provider plugin, which Pulumi
// starts. Run with the one argument "schema", it prints its schema.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/talos-native/pulumi-talos-native/provider"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

func main() {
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
		return inferx.Serve(ctx, provider.Name, provider.Version, provider.New())
	}
	schema, err := provider.Schema(ctx)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(schema)
	return err
}
