package resources

import (
	"fmt"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// HealthLevel is a degree of health to wait for.
type HealthLevel string

// Values lists the levels.
func (HealthLevel) Values() []infer.EnumValue[HealthLevel] {
	return []infer.EnumValue[HealthLevel]{
		{Name: "Talos", Value: "talos", Description: "The nodes answer as themselves, configured."},
		{Name: "Etcd", Value: "etcd", Description: "As `talos`, and etcd has a leader and no alarm, with the control planes as healthy voters."},
		{Name: "Api", Value: "api", Description: "As `etcd`, and the Kubernetes API is ready where the kubeconfig points. It needs no CNI."},
		{Name: "Registered", Value: "registered", Description: "As `api`, and the nodes have live Node objects, and their control plane pods run."},
		{Name: "Ready", Value: "ready", Description: "As `registered`, and the nodes are Ready, and CoreDNS and kube-proxy run where they are enabled."},
	}
}

// Cni is the pod network that Talos installs.
type Cni string

// Values lists the pod networks.
func (Cni) Values() []infer.EnumValue[Cni] {
	return []infer.EnumValue[Cni]{
		{Name: "Flannel", Value: Cni(cluster.Flannel), Description: "Talos installs Flannel."},
		{Name: "None", Value: Cni(cluster.NoCNI), Description: "Talos installs no pod network. Nodes are not Ready until you install one."},
	}
}

// OnDestroy says what deleting a resource does to its machines.
type OnDestroy string

// Values lists the choices.
func (OnDestroy) Values() []infer.EnumValue[OnDestroy] {
	return []infer.EnumValue[OnDestroy]{
		{Name: "Reset", Value: OnDestroy(cluster.Reset), Description: "Wipe the STATE and EPHEMERAL partitions, so that the machine returns to maintenance mode. Data disks are kept."},
		{Name: "Leave", Value: OnDestroy(cluster.Leave), Description: "Touch no machine. They go on running, outside Pulumi."},
	}
}

// Adopt says what happens to machines that have the cluster's secrets but not its mark.
type Adopt string

// Values lists the choices.
func (Adopt) Values() []infer.EnumValue[Adopt] {
	return []infer.EnumValue[Adopt]{
		{Name: "Never", Value: Adopt(cluster.AdoptNever), Description: "Refuse them, and change nothing."},
		{Name: "IfUnchanged", Value: Adopt(cluster.AdoptIfUnchanged), Description: "Take them over if their configs already mean what this program declares. Otherwise show the difference, and change nothing."},
		{Name: "Overwrite", Value: Adopt(cluster.AdoptOverwrite), Description: "Take them over, and roll out any difference like any other config change."},
	}
}

// OnDrainTimeout says what happens when a node's pods do not leave in time.
type OnDrainTimeout string

const proceedOnDrainTimeout OnDrainTimeout = "proceed"

// Values lists the choices.
func (OnDrainTimeout) Values() []infer.EnumValue[OnDrainTimeout] {
	return []infer.EnumValue[OnDrainTimeout]{
		{Name: "Fail", Value: "fail", Description: "Stop the update and name the pods, with the node still running."},
		{Name: "Proceed", Value: proceedOnDrainTimeout, Description: "Reboot or reset the node with the pods on it, even if that breaks a disruption budget."},
	}
}

// OnFailure says what a failed health check does to the update.
type OnFailure string

const warnOnFailure OnFailure = "warn"

// Values lists the choices.
func (OnFailure) Values() []infer.EnumValue[OnFailure] {
	return []infer.EnumValue[OnFailure]{
		{Name: "Fail", Value: "fail", Description: "Fail the update, so that nothing which depends on the check is created or changed."},
		{Name: "Warn", Value: warnOnFailure, Description: "Print the findings as a warning, and go on."},
	}
}

// readEnum reads one of an enum's values. Pulumi does not check them.
func readEnum[E interface {
	~string
	infer.Enum[E]
}](in inferx.Input) E {
	var choices []E
	for _, choice := range E("").Values() {
		choices = append(choices, choice.Value)
	}
	return inferx.Parse(in, oneOf(choices...))
}

var wordBreaks = strings.NewReplacer("-", "", "_", "", " ", "")

// oneOf parses a choice, whatever its case and however its words are joined.
func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		names := make([]string, len(choices))
		for i, choice := range choices {
			if names[i] = string(choice); strings.EqualFold(wordBreaks.Replace(strings.TrimSpace(text)), wordBreaks.Replace(names[i])) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("%q is not a choice here; use one of %s", text, strings.Join(names, ", "))
	}
}
