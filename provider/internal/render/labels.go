package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/labels"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

const registerWithTaints = "registerWithTaints"

// restricted reports whether the NodeRestriction admission plugin forbids a
// kubelet to set a label.
func restricted(label string) bool {
	domain, _, qualified := strings.Cut(label, "/")
	within := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	return qualified && (within("kubernetes.io") || within("k8s.io")) && !kubeletapis.IsKubeletLabel(label)
}

func taintText(taint cluster.Taint) string {
	return strings.TrimPrefix(taint.Value+":"+taint.Effect, ":")
}

func parseTaint(key, text string) cluster.Taint {
	value, effect, found := strings.Cut(text, ":")
	if !found {
		return cluster.Taint{Key: key, Effect: text}
	}
	return cluster.Taint{Key: key, Value: value, Effect: effect}
}

// declaredTaints is the node's taints as Talos holds them, one for each key,
// and those that repeat a key.
func (g generator) declaredTaints() (first map[string]string, further []cluster.Taint) {
	first = map[string]string{}
	for _, taint := range g.node.Taints {
		if text, taken := first[taint.Key]; !taken {
			first[taint.Key] = taintText(taint)
		} else if text != taintText(taint) {
			further = append(further, taint)
		}
	}
	return first, further
}

// checkNode finds what is wrong with the node's own inputs.
func (g generator) checkNode() error {
	var errs []error
	if _, further := g.declaredTaints(); len(further) > 0 && g.isControlPlane() {
		errs = append(errs, &Fault{Path: g.input("taints"), Message: fmt.Sprintf("the key %q occurs twice, and Talos keeps one taint for each key on a control plane; keep one", further[0].Key)})
	}
	if _, ok := g.privateIP(); !ok && !g.node.PrivateAddress.IsZero() {
		errs = append(errs, &Fault{Path: g.input("privateAddress"), Message: "the kubelet and etcd can only advertise an IP address; give one in place of the name"})
	}
	return errors.Join(errs...)
}

func (g generator) generateLabels(m *v1alpha1.MachineConfig) {
	taints, _ := g.declaredTaints()
	for key, value := range g.node.Labels {
		setKey(&m.MachineNodeLabels, key, value)
	}
	for key, value := range taints {
		setKey(&m.MachineNodeTaints, key, value)
	}
}

func setKey(m *map[string]string, key, value string) {
	if *m == nil {
		*m = map[string]string{}
	}
	(*m)[key] = value
}

// labelClaims let a patch delete a label or taint, but not give it another value.
func (g generator) labelClaims() []*claim {
	var claims []*claim
	add := func(section, input string, declared map[string]string, in func(*v1alpha1.MachineConfig) map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(declared)) {
			want := declared[key]
			claims = append(claims, &claim{
				read: func(c *v1alpha1.Config) string {
					if value, ok := in(c.MachineConfig)[key]; ok {
						return strings.TrimPrefix(value, ":")
					}
					return want
				},
				object: mustBe(pathOf("machine", section, key).String(), fmt.Sprintf("%s[%q]", g.input(input), key), want),
			})
		}
	}
	taints, _ := g.declaredTaints()
	add("nodeLabels", "labels", g.node.Labels, func(m *v1alpha1.MachineConfig) map[string]string { return m.MachineNodeLabels })
	add("nodeTaints", "taints", taints, func(m *v1alpha1.MachineConfig) map[string]string { return m.MachineNodeTaints })
	return claims
}

// settleLabels takes from a worker's config what its kubelet may not write.
// Talos sends labels, taints and the cordon in one update, so a single refused
// label would block them all. Invalid ones stay, for validation to find.
func (g generator) settleLabels(d *draft, patches []*patch) cluster.Extras {
	m := d.main.MachineConfig
	taints, further := g.declaredTaints()
	restore(&m.MachineNodeLabels, g.node.Labels, "nodeLabels", patches)
	restore(&m.MachineNodeTaints, taints, "nodeTaints", patches)

	var extras cluster.Extras
	if g.isControlPlane() {
		return extras
	}
	for key, value := range m.MachineNodeLabels {
		if restricted(key) && labels.Validate(map[string]string{key: value}) == nil {
			setKey(&extras.Labels, key, value)
			if !among(g.Inherited.Labels, key) {
				delete(m.MachineNodeLabels, key)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.MachineNodeTaints)) {
		if text := m.MachineNodeTaints[key]; labels.ValidateTaints(map[string]string{key: text}) == nil {
			extras.Taints = append(extras.Taints, parseTaint(key, text))
			extras.Taints = append(extras.Taints, slices.DeleteFunc(slices.Clone(further), func(t cluster.Taint) bool { return t.Key != key })...)
			if !among(g.Inherited.Taints, key) {
				delete(m.MachineNodeTaints, key)
			}
		}
	}
	registerWith(m, slices.DeleteFunc(slices.Clone(extras.Taints), func(t cluster.Taint) bool { return among(g.Inherited.Taints, t.Key) }))
	return extras
}

// restore puts back the declared keys that went with a JSON Patch of their whole
// map. Those that a patch removed on purpose stay out.
func restore(m *map[string]string, declared map[string]string, section string, patches []*patch) {
	for key, value := range declared {
		removed := slices.ContainsFunc(patches, func(p *patch) bool {
			return slices.ContainsFunc(withOldPaths(p.removes), func(at path) bool { return overlaps(at, pathOf("machine", section, key)) })
		})
		if _, present := (*m)[key]; present || !removed {
			setKey(m, key, value)
		}
	}
}

// registerWith has the kubelet create its Node already tainted, so that no pod
// slips in before the provider writes the taints.
func registerWith(m *v1alpha1.MachineConfig, taints []cluster.Taint) {
	if len(taints) == 0 {
		return
	}
	settings := &ensure(&m.MachineKubelet).KubeletExtraConfig
	if settings.Object == nil {
		settings.Object = map[string]any{}
	}
	list, _ := settings.Object[registerWithTaints].([]any)
	for _, taint := range taints {
		list = slices.DeleteFunc(list, func(item any) bool {
			fields, _ := item.(map[string]any)
			return fields["key"] == taint.Key && fields["effect"] == taint.Effect
		})
		entry := map[string]any{"key": taint.Key, "effect": taint.Effect}
		if taint.Value != "" {
			entry["value"] = taint.Value
		}
		list = append(list, entry)
	}
	settings.Object[registerWithTaints] = list
}
