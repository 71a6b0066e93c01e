package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// One version that differs makes Go compile Pulumi's SDK a second time.
func TestTheGoSDKAndExamplesShareTheProvidersDependencies(t *testing.T) {
	requirement := regexp.MustCompile(`(?m)^\t(\S+) (v\S+)`)
	versions := func(dir string) map[string]string {
		text, err := os.ReadFile(filepath.Join(root, dir, "go.mod"))
		require.NoError(t, err)
		versions := map[string]string{}
		for _, match := range requirement.FindAllStringSubmatch(string(text), -1) {
			versions[match[1]] = match[2]
		}
		require.Contains(t, versions, "github.com/pulumi/pulumi/sdk/v3", dir)
		return versions
	}

	wanted := versions(".")
	for _, dir := range []string{"sdk/go", "examples/go", "examples/automation"} {
		for module, version := range versions(dir) {
			if want, shared := wanted[module]; shared {
				assert.Equal(t, want, version, "run `go get -C %s %s@%s`", dir, module, want)
			}
		}
	}
}
