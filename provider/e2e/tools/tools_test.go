// Package tools tests how make comes by the programs in bin/. Every program is a
// stand-in, the go command too, so nothing is compiled.
package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	root       = "../../.."
	cli        = "bin/pulumi"
	host       = "bin/pulumi-language-yaml"
	apiServer  = "bin/kube-apiserver"
	controller = "bin/kube-controller-manager"
	sums       = ".tools/kubernetes/SHA512SUMS"
	fromSource = "built from source\n"
)

// goCommand builds a line of text, and reads a program's build information by running it.
const goCommand = `case $1 in
build) while [ "$1" != -o ]; do shift; done; echo built from source >"$2" ;;
version) "$3" ;;
esac`

type checkout struct {
	t   *testing.T
	dir string
}

func newCheckout(t *testing.T) checkout {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	c := checkout{t, dir}
	for _, pattern := range []string{"Makefile", ".tools/*.mk", ".tools/*.sh", ".tools/*/go.mod", sums} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			c.write(path[len(root):], string(text))
		}
	}
	c.write("first/go", script(goCommand))
	return c
}

func script(text string) string { return "#!/bin/sh\n" + text + "\n" }

func (c checkout) path(name string) string { return filepath.Join(c.dir, name) }

func (c checkout) write(name, text string) {
	c.t.Helper()
	require.NoError(c.t, os.MkdirAll(filepath.Dir(c.path(name)), 0o700))
	require.NoError(c.t, os.WriteFile(c.path(name), []byte(text), 0o700))
}

func (c checkout) read(name string) string {
	c.t.Helper()
	text, err := os.ReadFile(c.path(name))
	require.NoError(c.t, err)
	return string(text)
}

// install puts a CLI and its YAML host in "first" or "second", which are on PATH.
func (c checkout) install(dir, version, hostSDK string) {
	c.write(dir+"/pulumi", script("echo "+version))
	c.write(dir+"/pulumi-language-yaml", script("echo dep github.com/pulumi/pulumi/sdk/v3 "+hostSDK))
}

// make downloads nothing, unless an argument names a server.
func (c checkout) make(args ...string) string {
	c.t.Helper()
	command := exec.CommandContext(c.t.Context(), "make", args...)
	command.Dir = c.dir
	command.Env = []string{"KUBERNETES_URL=", "PATH=" + c.path("first") + ":" + c.path("second") + ":" + os.Getenv("PATH")}
	output, err := command.CombinedOutput()
	require.NoError(c.t, err, string(output))
	return string(output)
}

func (c checkout) requireLinked(dir string, programs ...string) {
	c.t.Helper()
	for _, program := range programs {
		target, err := os.Readlink(c.path(program))
		require.NoError(c.t, err)
		require.Equal(c.t, filepath.Join(c.dir, dir, filepath.Base(program)), target)
	}
}

func (c checkout) requireBuilt(programs ...string) {
	c.t.Helper()
	for _, program := range programs {
		require.Equal(c.t, fromSource, c.read(program))
	}
}

func TestAPulumiOnPathIsUsedForAsLongAsItSuits(t *testing.T) {
	c := newCheckout(t)
	c.install("first", "v3.217.0", "v3.214.0")
	c.install("second", "v3.1000.0", "v3.1000.0")
	c.make(host)
	c.requireLinked("first", cli, host)

	t.Log("It is uninstalled, and the links dangle.")
	require.NoError(t, os.Remove(c.path("first/pulumi")))
	require.NoError(t, os.Remove(c.path("first/pulumi-language-yaml")))
	require.Contains(t, c.make(host), "Using "+c.path("second/pulumi")+"\n")
	c.requireLinked("second", cli, host)
	require.NotContains(t, c.make(host), "Using")

	t.Log("The source is asked for, and nothing is written through a link.")
	c.make(host, "FROM_SOURCE=1")
	c.requireBuilt(cli, host)
	require.Contains(t, c.read("second/pulumi"), "v3.1000.0")
}

func TestAnUnsuitablePulumiIsPassedOverWithTheReason(t *testing.T) {
	for reason, spoil := range map[string]func(checkout){
		"it is v3.99.0, and v3.217.0 or a later 3.x is needed": func(c checkout) { c.install("first", "v3.99.0", "v3.217.0") },
		"it is v4.0.0, and":                            func(c checkout) { c.install("first", "v4.0.0", "v3.217.0") },
		"it is of an unknown version":                  func(c checkout) { c.write("first/pulumi", script("exit 1")) },
		"its YAML host was built with Pulumi v3.100.0": func(c checkout) { c.install("first", "v3.217.0", "v3.100.0") },
		"it has no pulumi-language-yaml beside it": func(c checkout) {
			require.NoError(t, os.Remove(c.path("first/pulumi-language-yaml")))
		},
	} {
		c := newCheckout(t)
		c.install("first", "v3.217.0", "v3.217.0")
		spoil(c)
		require.Contains(t, c.make(cli), "Not using "+c.path("first/pulumi")+": "+reason)
		c.requireBuilt(cli)
	}
}

func TestTheTestsTakeNoCLIOlderThanThePinnedOne(t *testing.T) {
	c := newCheckout(t)
	c.install("first", "v3.217.0", "v3.217.0")
	c.make(host)
	require.Contains(t, c.make("test", "--old-file=provider", "--old-file=simulator"), "it is v3.217.0, and")
	c.requireBuilt(cli)
	c.requireLinked("first", host)
}

func (c checkout) kubernetesVersion() string {
	return regexp.MustCompile(`k8s.io/kubernetes (v\S+)`).FindStringSubmatch(c.read(".tools/kubernetes/go.mod"))[1]
}

// release serves an archive that is laid out as the official one.
type release struct {
	*httptest.Server
	sums     string
	requests *atomic.Int32
}

func (c checkout) serveRelease() release {
	c.t.Helper()
	if runtime.GOOS != "linux" {
		c.t.Skip("Kubernetes releases these programs only for Linux")
	}
	program := script("echo Kubernetes " + c.kubernetesVersion())
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, name := range []string{apiServer, controller, "bin/kubelet"} {
		require.NoError(c.t, files.WriteHeader(&tar.Header{Name: "kubernetes/server/" + name, Mode: 0o755, Size: int64(len(program))}))
		_, err := files.Write([]byte(program))
		require.NoError(c.t, err)
	}
	require.NoError(c.t, files.Close())
	require.NoError(c.t, zipped.Close())

	path := c.kubernetesVersion() + "/kubernetes-server-linux-" + runtime.GOARCH + ".tar.gz"
	r := release{sums: fmt.Sprintf("%x  %s\n", sha512.Sum512(archive.Bytes()), path), requests: new(atomic.Int32)}
	mux := http.NewServeMux()
	mux.HandleFunc("/"+path, func(w http.ResponseWriter, _ *http.Request) {
		r.requests.Add(1)
		_, _ = w.Write(archive.Bytes())
	})
	r.Server = httptest.NewServer(mux)
	c.t.Cleanup(r.Close)
	return r
}

func TestKubernetesIsDownloadedOnce(t *testing.T) {
	c := newCheckout(t)
	r := c.serveRelease()
	c.write(sums, r.sums)
	for range 2 {
		c.make("-j2", apiServer, controller, "KUBERNETES_URL="+r.URL)
		c.requireLinked("bin/.kubernetes-"+c.kubernetesVersion(), apiServer, controller)
	}

	c.make(controller, "KUBERNETES_URL="+r.URL, "FROM_SOURCE=1")
	c.requireBuilt(apiServer, controller)
	require.EqualValues(t, 1, r.requests.Load())
}

func TestKubernetesIsBuiltWhenTheDownloadFails(t *testing.T) {
	for reason, spoil := range map[string]func(checkout, release){
		"its checksum is not the pinned one": func(checkout, release) {},
		"has no checksum for it":             func(c checkout, _ release) { c.write(sums, "") },
		"curl: (7)":                          func(_ checkout, r release) { r.Close() },
	} {
		c := newCheckout(t)
		r := c.serveRelease()
		spoil(c, r)
		output := c.make(controller, "KUBERNETES_URL="+r.URL)
		require.Len(t, regexp.MustCompile("Not using .*"+regexp.QuoteMeta(reason)).FindAllString(output, -1), 1, output)
		c.requireBuilt(apiServer, controller)
		left, err := os.ReadDir(c.path("bin"))
		require.NoError(t, err)
		require.Len(t, left, 2, "nothing of the download is kept")
	}
}

func TestThePinnedKubernetesHasItsChecksums(t *testing.T) {
	c := newCheckout(t)
	for _, arch := range []string{"amd64", "arm64"} {
		require.Regexp(t, "(?m)^[0-9a-f]{128}  "+c.kubernetesVersion()+"/kubernetes-server-linux-"+arch+".tar.gz$", c.read(sums))
	}
}
