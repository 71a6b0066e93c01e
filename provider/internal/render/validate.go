package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/container"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// metal is the validation mode of a machine that Talos installs itself on.
type metal struct{ installs bool }

func (metal) String() string          { return "metal" }
func (m metal) RequiresInstall() bool { return m.installs }
func (metal) InContainer() bool       { return false }

// problems lists why a node of a Talos version would refuse the draft, or take
// it and then fail. The messages may quote values.
func (d *draft) problems(talos cluster.Version, mode metal) []string {
	var problems []string
	if err := d.validate(mode); err != nil {
		problems = splitError(err)
	}
	if slices.Contains(problems, errMalformed.Error()) {
		return problems
	}
	return slices.Concat(problems, d.deniedArguments(), d.kubeletProblems(), d.duplicates(), d.clashes(), d.needsNewerTalos(talos), d.tooNew(talos))
}

func (d *draft) validate(mode metal) (err error) {
	defer recoverMalformed(&err)
	older, err := d.forMachinery()
	if err != nil {
		return err
	}
	documents := older.all()
	// Machinery would miss what a user's config has moved out of the main document.
	if len(d.verbatim) > 0 {
		documents = older.documents
	}
	if len(documents) == 0 {
		return nil
	}
	mode.installs = mode.installs && !d.selectsDiskByDocument()
	config, err := container.New(documents...)
	if err != nil {
		return err
	}
	_, err = config.Validate(mode)
	return err
}

// splitError parts machinery's nested lists of errors, keeping the name of the
// document that each is about.
func splitError(err error) []string {
	var parts []error
	switch typed := err.(type) { //nolint:errorlint // This function is the unwrapping.
	case interface{ WrappedErrors() []error }:
		parts = typed.WrappedErrors()
	case interface{ Unwrap() []error }:
		parts = typed.Unwrap()
	}
	var messages []string
	for _, part := range parts {
		messages = append(messages, splitError(part)...)
	}
	if len(parts) > 0 {
		return messages
	}
	if inner := errors.Unwrap(err); inner != nil {
		if prefix, wraps := strings.CutSuffix(err.Error(), inner.Error()); wraps {
			for _, message := range splitError(inner) {
				messages = append(messages, strings.TrimPrefix(prefix, "v1alpha1.Config: ")+message)
			}
			return messages
		}
	}
	return []string{strings.Join(strings.Fields(err.Error()), " ")}
}

func (d *draft) isControlPlane() bool { return d.main.Machine().Type().IsControlPlane() }

// deniedArguments finds arguments that Talos keeps to itself. The node accepts
// the config, and then never starts the component with it.
func (d *draft) deniedArguments() []string {
	var problems []string
	deny := func(section string, args v1alpha1.Args, denied ...string) {
		for _, name := range denied {
			if _, set := args[name]; set {
				problems = append(problems, fmt.Sprintf("%s.extraArgs.%s is an argument that Talos sets itself, and the component would not start; remove it", section, name))
			}
		}
	}
	m, c := d.main.MachineConfig, d.main.ClusterConfig
	deny("machine.kubelet", orZero(m.MachineKubelet).KubeletExtraArgs,
		"bootstrap-kubeconfig", "kubeconfig", "container-runtime", "container-runtime-endpoint", "config", "cert-dir")
	if !d.isControlPlane() {
		return problems
	}
	deny("cluster.apiServer", orZero(c.APIServerConfig).ExtraArgsConfig,
		"etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "client-ca-file", "requestheader-client-ca-file",
		"proxy-client-cert-file", "proxy-client-key-file", "kubelet-client-certificate", "kubelet-client-key",
		"service-account-key-file", "service-account-signing-key-file", "tls-cert-file", "tls-private-key-file",
		"encryption-provider-config", "authorization-config")
	deny("cluster.controllerManager", orZero(c.ControllerManagerConfig).ExtraArgsConfig,
		"authentication-kubeconfig", "authorization-kubeconfig", "cluster-signing-cert-file", "cluster-signing-key-file",
		"root-ca-file", "service-account-private-key-file")
	deny("cluster.scheduler", orZero(c.SchedulerConfig).ExtraArgsConfig,
		"authentication-kubeconfig", "authorization-kubeconfig", "kubeconfig", "config")
	deny("cluster.etcd", orZero(c.EtcdConfig).EtcdExtraArgs,
		"name", "data-dir", "listen-peer-urls", "listen-client-urls", "auto-tls", "peer-auto-tls", "client-cert-auth", "peer-client-cert-auth",
		"cert-file", "key-file", "trusted-ca-file", "peer-cert-file", "peer-key-file", "peer-trusted-ca-file")
	return problems
}

// duplicates finds the repeats that Talos passes on and Kubernetes refuses.
func (d *draft) duplicates() []string {
	if !d.isControlPlane() {
		return nil
	}
	var problems []string
	once := func(field string, values []string) {
		seen := map[string]int{}
		for _, value := range values {
			if seen[value]++; seen[value] == 2 {
				problems = append(problems, fmt.Sprintf("%s lists %q twice, which would crash the API server; a patch's list is added to what is there, so leave out that duplicate", field, value))
			}
		}
	}
	api := orZero(d.main.ClusterConfig.APIServerConfig)
	once("cluster.apiServer.extraVolumes", mapped(api.ExtraVolumesConfig, v1alpha1.VolumeMountConfig.MountPath))
	once("cluster.apiServer.authorizationConfig", mapped(api.AuthorizationConfigConfig, func(a *v1alpha1.AuthorizationConfigAuthorizerConfig) string {
		return orZero(a).AuthorizerName
	}))
	return problems
}

func mapped[S ~[]T, T any](list S, text func(T) string) []string {
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i] = text(item)
	}
	return texts
}
