package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// status and do reach serve over HTTP, at a loopback URL with a random path that
// only those who can read the directory know.
const (
	statusRoute = "/status"
	doRoute     = "/do"
)

var actions = map[string]func(*sim.Machine){
	"power-off":   (*sim.Machine).PowerOff,
	"power-on":    (*sim.Machine).PowerOn,
	"hang":        (*sim.Machine).Hang,
	"wipe":        (*sim.Machine).Wipe,
	"keep-config": (*sim.Machine).KeepConfig,
	"swap":        (*sim.Machine).Swap,
	"reboot":      (*sim.Machine).Reboot,

	"fail-pulls":    inject(sim.ImagePullFails),
	"deny-pulls":    inject(sim.RegistryDenies),
	"cut-registry":  inject(sim.RegistryUnreachable),
	"stall-pulls":   inject(sim.ImagePullStalls),
	"allow-pulls":   lift(sim.ImagePullFails, sim.RegistryDenies, sim.RegistryUnreachable, sim.ImagePullStalls),
	"fail-install":  inject(sim.InstallFails, sim.UpgradeFails),
	"allow-install": lift(sim.InstallFails, sim.UpgradeFails),
}

func inject(faults ...sim.Fault) func(*sim.Machine) {
	return func(m *sim.Machine) { m.Inject(faults...) }
}

func lift(faults ...sim.Fault) func(*sim.Machine) {
	return func(m *sim.Machine) { m.Clear(faults...) }
}

func serveControl(ctx context.Context, simulator *sim.Simulator, host string) (baseURL string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return "", nil, err
	}
	secret := "/" + rand.Text()

	mux := http.NewServeMux()
	mux.HandleFunc("POST "+secret+statusRoute, func(w http.ResponseWriter, _ *http.Request) {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(simulator.Status())
	})
	mux.HandleFunc("POST "+secret+doRoute, func(w http.ResponseWriter, r *http.Request) {
		if err := act(simulator, r.FormValue("action"), r.FormValue("address")); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})

	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String() + secret, func() { _ = server.Close() }, nil
}

func act(simulator *sim.Simulator, name, address string) error {
	action, ok := actions[name]
	if !ok {
		return fmt.Errorf("unknown action %q: use %s", name, strings.Join(slices.Sorted(maps.Keys(actions)), ", "))
	}
	machine := simulator.Machine(address)
	if machine == nil {
		return fmt.Errorf("no machine has the address %q: `talos-sim status` lists them", address)
	}
	action(machine)
	return nil
}

func status(ctx context.Context, args []string, out io.Writer) error {
	line := newCommandLine("status")
	if err := line.parse(args, 0); err != nil {
		return err
	}
	return request(ctx, line.dir, statusRoute, nil, out)
}

func do(ctx context.Context, args []string, out io.Writer) error {
	line := newCommandLine("do")
	if err := line.parse(args, 2); err != nil {
		return err
	}
	return request(ctx, line.dir, doRoute, url.Values{"action": {line.Arg(0)}, "address": {line.Arg(1)}}, out)
}

func request(ctx context.Context, dir, route string, query url.Values, out io.Writer) error {
	notRunning := fmt.Errorf("no simulator runs in %s: start one with `talos-sim serve`", dir)

	baseURL, err := os.ReadFile(filepath.Join(dir, controlFile))
	if err != nil {
		return notRunning
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	r, err := http.NewRequestWithContext(ctx, http.MethodPost, string(baseURL)+route+"?"+query.Encode(), nil)
	if err != nil {
		return notRunning
	}
	if address, err := netip.ParseAddr(r.URL.Hostname()); err != nil || !address.IsLoopback() {
		return notRunning
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r) // no proxy, and no redirects
	if err != nil {
		return notRunning
	}
	defer response.Body.Close()

	switch response.StatusCode {
	case http.StatusOK:
		_, err = io.Copy(out, response.Body)
		return err
	case http.StatusBadRequest:
		message, _ := io.ReadAll(response.Body)
		return errors.New(strings.TrimSpace(string(message)))
	}
	return notRunning
}
