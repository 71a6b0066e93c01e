package sim

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// FindProgram looks for a program in the bin/ of the checkout that holds the
// working directory, then beside the running executable, then on PATH.
func FindProgram(name string) (string, error) {
	var candidates []string
	if root, ok := checkoutRoot(); ok {
		candidates = append(candidates, filepath.Join(root, "bin", name))
	}
	if self, err := os.Executable(); err == nil {
		candidates = append(candidates, filepath.Join(filepath.Dir(self), name))
	}

	for _, candidate := range append(candidates, name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not in bin/, beside this program or on PATH", name)
}

// checkoutRoot finds this project's checkout, and no other: the simulator must
// not run whatever lies in the bin/ of an unrelated directory.
func checkoutRoot() (string, bool) {
	dir, err := os.Getwd()
	for err == nil && dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "provider", "sim", "programs.go")); err == nil {
			return dir, true
		}
		dir = filepath.Dir(dir)
	}
	return "", false
}

func (o *Options) findPrograms() error {
	if o.NoKubernetes {
		return nil
	}
	for _, program := range []struct {
		name string
		path *string
	}{{"kube-apiserver", &o.KubeAPIServer}, {"kube-controller-manager", &o.KubeControllerManager}} {
		if *program.path != "" {
			continue
		}
		path, err := FindProgram(program.name)
		if err != nil {
			return fmt.Errorf("%w; take it from a Kubernetes release's server binaries, or run `make build` in a checkout", err)
		}
		*program.path = path
	}
	return nil
}
