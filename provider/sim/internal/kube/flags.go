package kube

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"
)

const kubeconfigTemplate = `apiVersion: v1
kind: Config
current-context: sim
clusters: [{name: sim, cluster: {server: "https://%s", certificate-authority: %q, disable-compression: true}}]
users: [{name: sim, user: {token: %q}}]
contexts: [{name: sim, context: {cluster: sim, user: sim}}]
`

// noEgress sends all that the API server would dial in the cluster (webhooks,
// aggregated APIs, kubelets) to a socket that cannot exist.
const noEgress = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: /dev/null/none}}}}
  - {name: controlplane, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: /dev/null/none}}}}
`

func (s *Server) apiServerFlags(settings Settings) []string {
	host, port, _ := net.SplitHostPort(s.options.Address)

	flags := []string{
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--tls-cert-file=" + s.path("server.crt"), "--tls-private-key-file=" + s.path("server.key"),
		"--etcd-servers=http://" + s.options.EtcdAddress,
		"--encryption-provider-config=" + s.path("encryption.yaml"),
		"--service-cluster-ip-range=" + settings.ServiceCIDRs,
		"--endpoint-reconciler-type=none",
		"--egress-selector-config-file=" + s.path("egress.yaml"),
		"--allow-privileged",

		"--anonymous-auth=false", "--token-auth-file=" + s.path("tokens.csv"),
		"--requestheader-client-ca-file=" + s.path("front-proxy-ca.crt"),
		"--requestheader-username-headers=" + userHeader, "--requestheader-group-headers=" + groupHeader,
		"--service-account-key-file=" + s.path("service-account.key"),
		"--service-account-signing-key-file=" + s.path("service-account.key"),
		"--api-audiences=" + settings.Audiences,
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		// No pod runs, so no webhook could answer and no pod needs a token.
		"--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ServiceAccount",
		// Off, as before Kubernetes 1.37: no controller here would carry out a migration.
		"--feature-gates=StorageVersionMigrator=false",

		// These only cost CPU here.
		"--watch-cache=false", "--enable-priority-and-fairness=false", "--profiling=false",
		"--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		"--etcd-count-metric-poll-period=0", "--etcd-db-metric-poll-interval=0",
	}
	for issuer := range strings.SplitSeq(settings.Issuers, ",") {
		flags = append(flags, "--service-account-issuer="+issuer)
	}
	return flags
}

func (s *Server) controllerManagerFlags() []string {
	return []string{
		"--kubeconfig=" + s.path("kubeconfig"), "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=1000", "--kube-api-burst=1000",
		"--node-monitor-period=" + min(time.Second, s.options.NodeGrace/4).String(),
		"--node-monitor-grace-period=" + s.options.NodeGrace.String(),
		"--controllers=" + strings.Join([]string{
			"daemonset-controller", "deployment-controller", "replicaset-controller", "statefulset-controller",
			"disruption-controller", "node-lifecycle-controller", "taint-eviction-controller",
			"garbage-collector-controller", "pod-garbage-collector-controller",
			"namespace-controller", "serviceaccount-controller",
		}, ","),
	}
}

// encryptionConfig uses Talos's key names, which end up in each stored Secret.
func encryptionConfig(settings Settings) string {
	var providers string
	if settings.Secretbox != "" {
		providers += fmt.Sprintf("{secretbox: {keys: [{name: key2, secret: %q}]}}, ", settings.Secretbox)
	}
	if settings.AESCBC != "" {
		providers += fmt.Sprintf("{aescbc: {keys: [{name: key1, secret: %q}]}}, ", settings.AESCBC)
	}
	return "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n" +
		"resources: [{resources: [secrets], providers: [" + providers + "{identity: {}}]}]\n"
}

var (
	flagInHelp = regexp.MustCompile(`(?m)^\s+(?:-\w, )?--([\w-]+)`)
	knownFlags sync.Map // by program: a func that lists them, once
)

// UnknownFlag returns a flag that the real program would refuse, or "".
func UnknownFlag(program string, flags []string) (string, error) {
	if len(flags) == 0 {
		return "", nil
	}

	list, _ := knownFlags.LoadOrStore(program, sync.OnceValues(func() (map[string]bool, error) {
		help, err := exec.CommandContext(context.Background(), program, "--help").Output()
		// Still accepted, but hidden from the help.
		known := map[string]bool{"apiserver-count": true, "cloud-provider": true}
		for _, match := range flagInHelp.FindAllSubmatch(help, -1) {
			known[string(match[1])] = true
		}
		return known, err
	}))
	known, err := list.(func() (map[string]bool, error))()
	if err != nil {
		return "", fmt.Errorf("%s --help: %w", program, err)
	}

	for _, flag := range flags {
		if !known[flag] {
			return flag, nil
		}
	}
	return "", nil
}
