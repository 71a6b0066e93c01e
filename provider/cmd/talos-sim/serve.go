package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
)

// The files that serve keeps in its directory while it runs.
const (
	readyFile   = "ready"
	envFile     = "env"
	controlFile = "control"
)

const (
	maxMachines = 5000
	maxSpeed    = 1000
)

var profiles = map[string]sim.Delays{"visible": sim.Visible(), "fast": sim.Fast()}

func serve(ctx context.Context, args []string, out io.Writer) (err error) {
	options, cloudOptions, err := serveOptions(args)
	if err != nil {
		return err
	}
	if request(ctx, options.Dir, statusRoute, nil, io.Discard) == nil {
		return fmt.Errorf("a simulator already runs in %s", options.Dir)
	}

	path := func(name string) string { return filepath.Join(options.Dir, name) }
	removeFiles := func() {
		for _, name := range []string{readyFile, envFile, controlFile} {
			_ = os.Remove(path(name))
		}
	}
	removeFiles() // a simulator that was killed leaves them behind

	simulator, err := sim.Start(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, simulator.Close()) }()

	controlURL, stopControl, err := serveControl(ctx, simulator, options.FirstAddress)
	if err != nil {
		return err
	}
	defer stopControl()

	env := []string{"TALOS_IMAGE_FACTORY_URL=" + simulator.ImageFactoryURL()}
	failure := simulator.Err
	if cloudOptions != nil {
		cloud, err := hetzner.Start(simulator, *cloudOptions)
		if err != nil {
			return err
		}
		defer cloud.Close()

		env, failure = cloud.Env(), func() error { return errors.Join(simulator.Err(), cloud.Err()) }
		fmt.Fprintf(out, "A fake Hetzner Cloud is at %s; %s has the environment for it\n", cloud.URL(), path(envFile))
	}

	defer removeFiles()
	for _, file := range [][2]string{{controlFile, controlURL}, {envFile, strings.Join(env, "\n") + "\n"}, {readyFile, ""}} {
		if err := os.WriteFile(path(file[0]), []byte(file[1]), 0o600); err != nil {
			return err
		}
	}
	if machines := simulator.Machines(); len(machines) > 0 {
		fmt.Fprintf(out, "%d simulated machines are in maintenance mode, at %s to %s\n",
			len(machines), machines[0].Address(), machines[len(machines)-1].Address())
	}

	for failure() == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
	return failure()
}

func serveOptions(args []string) (sim.Options, *hetzner.Options, error) {
	line := newCommandLine("serve")
	var (
		count   = line.Int("machines", 0, "")
		first   = line.String("first-address", "127.20.0.1", "")
		version = line.String("talos-version", sim.DefaultTalosVersion, "")
		profile = line.String("delays", "visible", "")
		cloud   = line.Bool("hetzner", false, "")
		speed   = line.Float64("autoscaler-speed", 1, "")
	)
	if err := line.parse(args, 0); err != nil {
		return sim.Options{}, nil, err
	}

	delays, ok := profiles[*profile]
	if !ok {
		return sim.Options{}, nil, fmt.Errorf("--delays is visible or fast, not %q", *profile)
	}
	if *count < 0 || *count > maxMachines {
		return sim.Options{}, nil, fmt.Errorf("--machines is from 0 to %d, not %d", maxMachines, *count)
	}
	if !(*speed >= 1 && *speed <= maxSpeed) {
		return sim.Options{}, nil, fmt.Errorf("--autoscaler-speed is from 1 to %d, not %v", maxSpeed, *speed)
	}
	if *speed != 1 && !*cloud {
		return sim.Options{}, nil, errors.New("--autoscaler-speed needs --hetzner")
	}

	options := sim.Options{Dir: line.dir, FirstAddress: *first, Delays: delays}
	for range *count {
		options.Machines = append(options.Machines, sim.MachineOptions{TalosVersion: "v" + strings.TrimPrefix(*version, "v")})
	}
	if !*cloud {
		return options, nil, nil
	}
	return options, &hetzner.Options{ActionTime: delays.Boot / 4, Speed: *speed}, nil
}
