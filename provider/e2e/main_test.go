package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/talos-native/pulumi-talos-native/provider"
)

const pluginName = "pulumi-resource-" + provider.Name

// root is the checkout.
var root string

func TestMain(m *testing.M) {
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// These tests spend about half their time waiting. The command line, which
	// Run parses, can still set another number.
	_ = flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0)))
	m.Run()
}

// prepare builds the provider, so that `go test` never runs a stale one.
func prepare() (err error) {
	if root, err = filepath.Abs("../.."); err != nil {
		return err
	}
	for _, tool := range []string{"pulumi", "pulumi-language-yaml"} {
		if _, err := os.Stat(program(tool)); err != nil {
			return fmt.Errorf("these tests need the pinned Pulumi CLI; run `make build` first: %w", err)
		}
	}
	build := exec.Command("go", "build", "-ldflags", "-s -w", "-o", program(pluginName), "../cmd/"+pluginName)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the provider: %w\n%s", err, output)
	}
	return nil
}

func program(name string) string { return filepath.Join(root, "bin", name) }
