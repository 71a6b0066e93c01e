package talos

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func TestASocketsErrorIsGivenByItsMeaning(t *testing.T) {
	refused := &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	rpc := func(message string) error { return status.Error(codes.Unavailable, message) }
	const dialling, registry = `connection error: desc = "transport: Error while dialing: `, `failed to resolve image: dial tcp 127.0.0.9:443: connect: connection refused`
	for err, want := range map[error]string{
		refused: "the port is closed",
		fmt.Errorf("reach the proxy: %w", refused):                                   "reach the proxy: the port is closed",
		&net.OpError{Op: "socks connect", Net: "tcp", Err: refused}:                  "reach the proxy: the port is closed",
		&net.OpError{Op: "dial", Err: &net.DNSError{Name: "n", Err: "no such host"}}: "the name does not resolve",
		io.EOF: "the connection was cut",
		rpc(dialling + `dial unix /system/run/machined/machine.sock: connect: no such file or directory"`):                          "Talos is starting or shutting down",
		rpc(dialling + `dial tcp 127.0.0.9:50000: connect: no route to host"`):                                                      "the host is out of reach",
		rpc(dialling + `the connection was closed"`):                                                                                "the connection was cut",
		rpc("error reading from server: read tcp 127.0.0.1:1->127.0.0.9:50000: read: connection reset by peer"):                     "the connection was cut",
		rpc(`connection error: desc = "transport: authentication handshake failed: x509: certificate signed by unknown authority"`): "the connection failed: certificate signed by unknown authority",
		rpc(registry): registry,
	} {
		require.Equal(t, want, Explain(err))
	}
}

func TestAMissingSocketIsNoProofOfAnEmptyEtcdDirectory(t *testing.T) {
	require.True(t, missingFile(status.Error(codes.Unknown, "lstat /var/lib/etcd: no such file or directory")))
	require.False(t, missingFile(status.Error(codes.Unavailable, "dial unix /system/run/machined/machine.sock: connect: no such file or directory")))
}

func TestACrashLoopShowsWheneverItIsLookedAt(t *testing.T) {
	const crash = `Waiting|Error running Containerd(kubelet), going to restart forever: task "kubelet" failed: exit code 1 (last log "bad")`
	for name, c := range map[string]struct {
		events  []string
		crashed bool
	}{
		"between two runs":                 {[]string{crash}, true},
		"while it runs":                    {[]string{crash, "Running|Started task kubelet (PID 7)"}, true},
		"once its health check has failed": {[]string{crash, "Waiting|Health check failed: EOF"}, true},
		"long after":                       {[]string{crash, "Running|Started task kubelet (PID 7)", "Running|Health check failed: EOF"}, false},
		"with a new config":                {[]string{crash, "Preparing|Running pre state"}, false},
	} {
		info := &machine.ServiceInfo{Events: &machine.ServiceEvents{}}
		for _, event := range c.events {
			state, message, _ := strings.Cut(event, "|")
			info.State, info.Events.Events = state, append(info.Events.Events, &machine.ServiceEvent{State: state, Msg: message})
		}
		require.Equal(t, c.crashed, service(info).Crashed, name)
	}
}

func TestTheLastErrorIsFoundInEachFormatOfLog(t *testing.T) {
	for want, log := range map[string]string{
		"Error: unknown flag: --x":            "2026-01-01T00:00:00.1Z stderr F Error: unknown flag: --x\n2026-01-01T00:00:00.2Z stderr F Usage:\n",
		`"command failed" err="no"`:           "E0101 00:00:00.000001       1 run.go:72] \"command failed\" err=\"no\"\nI0101 00:00:00.000002       1 a.go:1] bye\n",
		"command failed: no":                  `{"ts":1,"msg":"command failed","err":"no"}` + "\n" + `{"ts":2,"msg":"bye","v":0}`,
		"discovery failed: bad peer":          `{"level":"fatal","msg":"discovery failed","error":"bad peer"}` + "\n" + `{"level":"info","msg":"closed"}`,
		"flag provided but not defined: -bad": "flag provided but not defined: -bad\nUsage:\n\n  etcd [flags]\n",
		"serving":                             "I0101 00:00:00.000002       1 a.go:1] serving\n\n",
	} {
		require.Equal(t, want, lastError(strings.Split(log, "\n")))
	}
	kubelet := []string{`{"msg":"Error syncing pod, skipping","pod":{"name":"kube-apiserver-cp-1"},"err":"ErrImagePull: not found"}`}
	require.Equal(t, "ErrImagePull: not found", startFailure(kubelet, "kube-apiserver-cp-1"))
	require.Empty(t, startFailure(kubelet, "kube-apiserver-cp"))
}

func TestACrashIsFinalOnlyWhileTheConfigStillHasItsCause(t *testing.T) {
	config := &cluster.Config{Data: []byte("kind: HostnameConfig\n---\ncluster:\n  scheduler:\n    extraArgs: {bad: x, feature-gates: 'A=true,Gone=true'}\n  apiServer: {}\n")}
	require.True(t, refusesConfig("Error: unknown flag: --bad", "kube-scheduler", config))
	require.True(t, refusesConfig("unrecognized feature gate: Gone", "kube-scheduler", config))
	require.False(t, refusesConfig("Error: unknown flag: --bad", "kube-apiserver", config))
	require.False(t, refusesConfig("Error: unknown flag: --ad", "kube-scheduler", config))
	require.False(t, refusesConfig("leaderelection lost", "kube-scheduler", config))
}

func TestAPullIsFinalOnlyOnceTalosHasGivenUpTheImageOfTheConfig(t *testing.T) {
	const words = `failed to pull image "r.example/kubelet:v1.35.1": `
	pull := func(state, cause, image string) string {
		service := cluster.Service{State: state, Detail: "Failed to run pre stage: 1 error(s) occurred:\n\t" + words + cause}
		return abandonedPull(service, &cluster.Config{Data: []byte("machine:\n  kubelet:\n    image: r.example/kubelet:" + image + "\n")})
	}
	require.Equal(t, words+"not found", pull("Failed", "not found", "v1.35.1"))
	require.Empty(t, pull("Failed", "not found", "v1.35.10"))
	require.Empty(t, pull("Failed", "context canceled", "v1.35.1"))
	require.Empty(t, pull("Preparing", "not found", "v1.35.1"))
}

func TestATaskThatStopsTheBootIsFoundInTheKernelsLog(t *testing.T) {
	var dmesg string
	for _, line := range []string{
		"[talos] task writeUserFiles (1/1): writeUserFiles failed, rebooting in 35 minutes. You can use talosctl apply-config or talosctl edit mc to fix the issues, error:",
		"2 errors occurred:", `\x09* create operation not allowed outside of /var: "/etc/a"`, "eth0: link is up", "\t* file must exist: \"/var/b\"",
	} {
		dmesg += "user: warning: [2026-01-01T00:00:00.1Z]: " + line + "\n"
	}
	task, words := failedTask(dmesg)
	require.Equal(t, "writeUserFiles", task)
	require.Equal(t, `create operation not allowed outside of /var: "/etc/a"; file must exist: "/var/b"`, words)
}
