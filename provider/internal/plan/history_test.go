package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// history is a random life of one cluster, told in the words of the stories.
type history struct {
	*stack
	t    *rapid.T
	told []string
	// spare counts the extra addresses that were handed out.
	spare int
}

func (h *history) tell(format string, args ...any) {
	h.told = append(h.told, "> "+fmt.Sprintf(format, args...))
}

func (h *history) fail(format string, args ...any) {
	h.t.Fatalf("%s\n\n%s\n\n%s", fmt.Sprintf(format, args...), strings.Join(h.told, "\n"), h.status())
}

func pick[T any](h *history, choices ...T) T {
	return choices[rapid.IntRange(0, len(choices)-1).Draw(h.t, "choice")]
}

func (h *history) sometimes(oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(h.t, "chance") == oneIn
}

func (h *history) declared() string { return pick(h, slices.Sorted(maps.Keys(h.spec.Nodes))...) }

func (h *history) spareAddress() string {
	h.spare++
	return fmt.Sprint("192.0.2.", 100+h.spare)
}

// edit makes one change to the program, not always a sensible one.
func (h *history) edit() {
	switch pick(h, "declare", "drop", "declare", "drop", "patch", "talos", "kubernetes", "replace", "pause", "mix up", "rollout", "revert", "reinstall") {
	case "declare":
		if name := pick(h, "cp-1", "cp-2", "cp-3", "cp-4", "cp-5", "w-1", "w-2", "w-3"); h.spec.Nodes[name].Role == "" {
			h.tell("declare %s", name)
			h.declare(name, home(name))
		}
	case "drop":
		if name := h.declared(); len(h.spec.Nodes) > 1 {
			h.tell("drop %s", name)
			delete(h.spec.Nodes, name)
		}
	case "patch":
		text := pick(h, "none", rebootPatch, labelPatch, networkPatch, hostnamePatch, badFlag)
		h.tell("set patches %s", text)
		h.spec.Patches = patch("patches", text)
	case "talos":
		h.spec.TalosVersion = version(pick(h, "v1.13.9", "v1.13.10", "v1.14.0"))
		h.tell("set talosVersion %s", h.spec.TalosVersion)
	case "kubernetes":
		h.spec.KubernetesVersion = version(pick(h, "v1.35.2", "v1.35.3", "v1.36.3"))
		h.tell("set kubernetesVersion %s", h.spec.KubernetesVersion)
	case "replace":
		name, host := h.declared(), h.spareAddress()
		h.tell("set %s.address %s, a blank machine, and a new instanceId", name, host)
		h.plug(host, h.spec.TalosVersion)
		h.stack.edit(name, func(n *cluster.Node) { n.Address.Host, n.InstanceID = host, host })
	case "pause":
		name := h.declared()
		h.stack.edit(name, func(n *cluster.Node) { n.Paused = !n.Paused })
		h.tell("set %s.paused %t", name, h.spec.Nodes[name].Paused)
	case "mix up":
		h.mixUp()
	case "rollout":
		h.spec.Rollout.MaxUnavailableWorkers, h.spec.Rollout.AllowReboot = pick(h, 1, 2), !h.sometimes(3)
		h.tell("set rollout %+v", h.spec.Rollout)
	case "reinstall":
		if name, value := h.declared(), pick(h, "1", "2", ""); h.sometimes(2) {
			h.tell("set %s.reinstall %s", name, value)
			h.stack.edit(name, func(n *cluster.Node) { n.Reinstall = value })
		} else {
			h.tell("set reinstall %s", value)
			h.spec.Reinstall = value
		}
	case "revert":
		if h.last != nil {
			h.tell("revert the program")
			h.spec, h.spec.Nodes = *h.last, maps.Clone(h.last.Nodes)
		}
	}
}

// mixUp gives a node the address of some other machine. A node that is declared
// there gets its address in exchange, since equal addresses fail the input check.
func (h *history) mixUp() {
	name, host := h.declared(), pick(h, h.machines...).host
	own := h.spec.Nodes[name].Address.Host
	h.tell("exchange the addresses %s and %s in nodes", own, host)
	for other, node := range h.spec.Nodes {
		if node.Address.Host == host {
			h.stack.edit(other, func(n *cluster.Node) { n.Address.Host = own })
		}
	}
	h.stack.edit(name, func(n *cluster.Node) { n.Address.Host = host })
}

// mishap draws something that happens to a machine.
func (h *history) mishap() (happen func()) {
	host := pick(h, h.machines...).host
	event := pick(h, "is off", "is off", "hangs", "is back", "is back", "is blank", "has a crashing etcd", "loses its Talos API", "is firewalled",
		"has a flapping kubelet", "has a crashing kubelet", "belongs to another cluster")
	return func() {
		h.tell("machine %s %s", host, event)
		switch m := h.at(host); event {
		case "is back":
			h.revive(m)
		case "is blank", "belongs to another cluster":
			h.plug(host, version("v1.13.9")).foreign = event != "is blank"
		default:
			h.revive(m)
			m.trouble = troubles[event]
		}
	}
}

// intrude adds what is not the program's: a machine that was joined by hand, or
// the stale Node of one.
func (h *history) intrude() {
	host := h.spareAddress()
	name := pick(h, "w", "cp") + "-by-hand-" + fmt.Sprint(h.spare)
	if h.record.Pins.Endpoint == "" {
		return
	}
	h.tell("machine %s is joined by hand as %s", host, name)
	h.joinByHand(host, name)
	if h.rest(); h.sometimes(2) {
		h.tell("machine %s is off", host)
		h.at(host).trouble = off
	}
}

// faults draws what goes wrong in the next run.
func (h *history) faults() faults {
	var w faults
	if h.sometimes(2) {
		left := rapid.IntRange(1, 8).Draw(h.t, "steps until the kill")
		w.kills = func(plan.Step) bool { left--; return left == 0 }
	}
	if h.sometimes(3) {
		left, happen := rapid.IntRange(1, 20).Draw(h.t, "looks until the mishap"), h.mishap()
		w.betweenLooks = func(r *run) {
			if left--; left == 0 {
				happen()
				r.say("(%s)", h.told[len(h.told)-1][2:])
				h.told = h.told[:len(h.told)-1]
			}
		}
	}
	if h.sometimes(4) {
		left := rapid.IntRange(1, 6).Draw(h.t, "steps until a reply is lost")
		w.losesReply = func() bool { left--; return left == 0 }
	}
	return w
}

// unevenLag makes each stage of a machine last up to two ticks, or go unseen.
func (h *history) unevenLag() {
	if seed := rapid.Uint64().Draw(h.t, "seed of the delays"); seed > 0 {
		source := rand.New(rand.NewPCG(seed, 0))
		h.lag = func() int { return max(source.IntN(5)-2, 0) }
	}
}

// The patches that sketched knows, beside badFlag.
const (
	rebootPatch   = "needs-a-reboot"
	labelPatch    = "adds-a-label"
	networkPatch  = "changes-the-network"
	hostnamePatch = "renames-the-workers"
)

// sketched stands in for the renderer, at a thousandth of its cost.
type sketched struct {
	patch string
	nodes map[string]cluster.Node
	memo  map[cluster.Rendering]*cluster.Config
}

func sketchedConfigs(spec cluster.Spec) plan.Configs {
	s := sketched{nodes: spec.Nodes, memo: map[cluster.Rendering]*cluster.Config{}}
	for _, patch := range spec.Patches {
		s.patch = patch.Text
	}
	return s
}

func (s sketched) Render(r cluster.Rendering) (*cluster.Config, error) {
	if s.memo[r] == nil {
		config := &cluster.Config{
			Data: []byte("patch: " + s.patch), Role: s.nodes[r.Node].Role, ClusterName: r.ClusterName, Hostname: r.Node, Endpoint: r.Endpoint,
			Components: r.Components, InstallDisk: cmp.Or(r.InstallDisk, "/dev/placeholder"), InstallerImage: r.InstallerImage, NeedsDisk: true,
			Hash: cluster.Digest(fmt.Sprint(r), s.patch),
		}
		for i, version := range r.Components {
			if !version.IsZero() {
				config.Images[i] = fmt.Sprintf("%s:%s", cluster.Component(i), version)
			}
		}
		if config.Role == cluster.ControlPlane {
			config.Issuer, config.HasCNI, config.HasProxy, config.HasCoreDNS = r.Issuer, true, true, true
			config.Manifests = r.Endpoint + r.Components[cluster.Proxy].String()
		} else if s.patch == hostnamePatch {
			config.Hostname += "-renamed"
		}
		s.memo[r] = config
	}
	return s.memo[r], nil
}

func (s sketched) RenderAll(renderings []cluster.Rendering) ([]*cluster.Config, []error) {
	return renderEach(s, renderings)
}

func renderEach(with plan.Configs, renderings []cluster.Rendering) (configs []*cluster.Config, errs []error) {
	for _, r := range renderings {
		config, err := with.Render(r)
		configs, errs = append(configs, config), append(errs, err)
	}
	return configs, errs
}

func (sketched) Diff(have, want *cluster.Config) cluster.Change {
	differs := func(patch string) bool {
		return strings.HasSuffix(string(have.Data), patch) != strings.HasSuffix(string(want.Data), patch)
	}
	change := cluster.Change{Lines: []string{"~ config"}, Network: differs(networkPatch)}
	if differs(rebootPatch) {
		change.Reboot = []string{"machine.env"}
	}
	change.Harmless = !differs(rebootPatch) && !differs(networkPatch) && !differs(badFlag) &&
		have.Hostname == want.Hostname && have.Components == want.Components && have.Endpoint == want.Endpoint
	return change
}

func (sketched) AsPatches(_, _ []*cluster.Config) []cluster.SharedPatch { return nil }
func (sketched) Faults(error) []string                                  { return nil }
