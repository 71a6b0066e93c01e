package main

import (
	"context"
	"log"
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optpreview"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optup"
)

// init previews or updates the program beside it, inline. It exits before that
// program's main, which needs Pulumi's Go language host.
func init() {
	ctx := context.Background()
	stack, err := auto.SelectStackLocalSource(ctx, "test", ".", auto.Program(program))
	if err != nil {
		log.Fatal(err)
	}
	if os.Args[1] == "preview" {
		_, err = stack.Preview(ctx, optpreview.Diff(), optpreview.ProgressStreams(os.Stdout))
	} else {
		_, err = stack.Up(ctx, optup.Diff(), optup.ProgressStreams(os.Stdout))
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
