package main

import (
	"context"
	"log"
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optpreview"
)

// init previews or updates the example's cluster at its full size. It exits
// before the example's main, which would leave no stack behind.
func init() {
	ctx := context.Background()
	stack, err := auto.SelectStackLocalSource(ctx, "test", ".")
	if err != nil {
		log.Fatal(err)
	}
	config, err := stack.GetAllConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	address := func(key string) string { return config["talos-automation:"+key].Value }
	stack.Workspace().SetProgram(program(address("cp1"), []string{address("w1"), address("w2")}))
	if os.Args[1] == "preview" {
		_, err = stack.Preview(ctx, optpreview.Diff(), optpreview.ProgressStreams(os.Stdout))
	} else {
		err = up(ctx, stack)
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
