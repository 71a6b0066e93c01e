package plan_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// TestStories plays each file in testdata. README.md there explains the commands.
func TestStories(t *testing.T) {
	files, err := filepath.Glob("testdata/*/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(file), "testdata/"), ".txt"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			stack := newStack(realConfigs)
			stack.keys = newKeyring(pki.Placeholder(), pki.Rotations{})
			played := (&story{t: t, stack: stack}).play(string(text))
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(played), 0o644))
				return
			}
			require.Equal(t, string(text), played, "if the change is meant, run this test with -update and read the diff")
		})
	}
}

type rendered struct{ *render.Renderer }

func realConfigs(spec cluster.Spec) plan.Configs { return configsWith(pki.Placeholder())(spec) }

func (rendered) Diff(have, want *cluster.Config) cluster.Change { return render.Diff(have, want) }

func (rendered) AsPatches(have, want []*cluster.Config) []cluster.SharedPatch {
	return render.AsPatches(have, want)
}

func (rendered) Faults(err error) (lines []string) {
	for _, fault := range render.Faults(err) {
		lines = append(lines, fault.Error())
	}
	return lines
}

type story struct {
	*stack
	t *testing.T
}

// play returns the story with each command's present output under it.
func (s *story) play(text string) string {
	const prompt, margin = "> ", "    "
	var played strings.Builder
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, margin) {
			played.WriteString(line)
		}
		if command, ok := strings.CutPrefix(line, prompt); ok {
			for output := range strings.Lines(s.do(strings.TrimSpace(command))) {
				played.WriteString(margin + strings.TrimRight(output, " \n") + "\n")
			}
		}
	}
	return played.String()
}

func (s *story) do(command string) (output string) {
	verb, rest, _ := strings.Cut(command, " ")
	switch verb {
	case "given":
		s.do("declare " + rest)
		r := s.up(faults{})
		require.Equal(s.t, converged, r.end, r)
	case "declare":
		names, host, _ := strings.Cut(rest, " at ")
		for name := range strings.FieldsSeq(names) {
			s.declare(name, cmp.Or(host, home(name)))
		}
	case "drop":
		for name := range strings.FieldsSeq(rest) {
			require.Contains(s.t, s.spec.Nodes, name)
			delete(s.spec.Nodes, name)
		}
	case "set":
		input, value, _ := strings.Cut(rest, " ")
		s.set(input, value)
	case "machine":
		place, event, _ := strings.Cut(rest, " ")
		s.happen(place, event)
	case "unpublish":
		s.unpublished = rest
	case "cloud":
		s.onCloud(rest)
	case "backups":
		return s.onBackups(rest)
	case "etcd":
		s.befallEtcd(rest)
	case "storage":
		s.pool.state = rest
	case "label":
		name, label, _ := strings.Cut(rest, " ")
		key, value, _ := strings.Cut(label, "=")
		s.nodes[name].Labels = map[string]string{key: value}
	case "rotate":
		s.rotate(rest)
	case "unchecked":
		s.takeUnchecked()
	case "generated":
		s.generateElsewhere(rest)
	case "refresh":
		s.refresh()
	case "preview":
		return describe(s.preview())
	case "plan":
		return s.firstPlan()
	case "up":
		return s.tell(s.up(s.faults(rest)))
	case "destroy":
		return s.tell(s.destroy(s.faults(rest)))
	case "status":
		return s.status()
	default:
		s.t.Fatalf("unknown command %q", command)
	}
	return ""
}

func (s *story) firstPlan() string {
	r := s.begin(faults{})
	r.record.NodesToken, r.progress = cmp.Or(r.record.NodesToken, "token"), plan.NewProgress()
	r.replan()
	r.replan() // The first plan names the endpoint to look at.
	var lines []string
	for _, step := range r.plan.Steps {
		if !step.Ready() {
			step.Text += " (" + step.Blocked.Reason + ")"
		}
		lines = append(lines, step.Text)
	}
	return cmp.Or(strings.Join(lines, "\n"), "nothing to do")
}

// faults reads what follows the command up or destroy.
func (s *story) faults(clause string) faults {
	if mishap, text, ok := strings.Cut(strings.TrimPrefix(clause, "and machine "), " during: "); ok {
		name, event, _ := strings.Cut(mishap, " ")
		happened := false
		return faults{betweenLooks: func(r *run) {
			begun := slices.ContainsFunc(r.flights, func(f flight) bool { return strings.HasPrefix(f.step.Text, text) })
			if m := s.at(home(name)); begun && joinEvents[event] != nil && !happened {
				happened = true
				joinEvents[event](s.model, m)
				r.say("(machine %s)", mishap)
			} else if begun && event == "finds no image" && !m.noRegistry {
				m.noRegistry = true
				r.say("(machine %s)", mishap)
			} else if begun && troubles[event] != none && m.trouble == none {
				m.trouble = troubles[event]
				r.say("(machine %s)", mishap)
			}
		}}
	}
	text, kills := strings.CutPrefix(clause, "and kill it after: ")
	return faults{kills: func(step plan.Step) bool { return kills && strings.HasPrefix(step.Text, text) }}
}

func (s *story) tell(r *run) string {
	if !slices.Contains([]ending{converged, wasRefused, gaveUp, killed}, r.end) {
		s.t.Errorf("the run %s:\n%s", r.end, r)
	}
	if r.end == converged && !r.goal.Destroy {
		if amiss := s.unsettled(); amiss != "" {
			s.t.Errorf("%s\nafter:\n%s", amiss, r)
		}
	}
	return cmp.Or(r.String(), "nothing to do")
}

func describe(forecast plan.Plan) string {
	var lines []string
	for _, warning := range forecast.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	if forecast.Refusal != nil {
		return "refused: " + strings.Join(forecast.Refusal.Reasons, "\nrefused: ")
	}
	return strings.Join(append(lines, cmp.Or(forecast.Describe(), "nothing to do")), "\n")
}

func (s *story) set(input, value string) {
	if name, field, ofNode := strings.Cut(input, "."); ofNode && name != "rollout" && name != "backup" && name != "restore" {
		require.Contains(s.t, s.spec.Nodes, name)
		s.edit(name, func(node *cluster.Node) { s.setOnNode(node, field, value) })
		return
	}
	switch spec := &s.spec; input {
	case "clusterName":
		spec.Name = value
	case "talosVersion":
		spec.TalosVersion = version(value)
	case "kubernetesVersion":
		spec.KubernetesVersion = version(value)
	case "kubernetesEndpoint":
		spec.KubernetesEndpoint = value
	case "patches":
		spec.Patches = patch(input, value)
	case "controlPlanePatches":
		spec.ControlPlanePatches = patch(input, value)
	case "workerPatches":
		spec.WorkerPatches = patch(input, value)
	case "pruneManifests":
		spec.PruneManifests = value == "true"
	case "deletionProtection":
		spec.DeletionProtection = value == "true"
	case "adopt":
		spec.Adopt = cluster.Adopt(value)
	case "reinstall":
		spec.Reinstall = value
	case "defragment":
		spec.Defragment = value
	case "backup.to":
		spec.Backup = &cluster.Backup{To: value}
	case "restore.id":
		spec.Restore = &cluster.Restore{ID: value, From: "file:///backups/last.db"}
	case "rollout.allowReboot":
		spec.Rollout.AllowReboot = value == "true"
	case "rollout.maxUnavailableWorkers":
		spec.Rollout.MaxUnavailableWorkers, _ = strconv.Atoi(value)
	default:
		require.True(s.t, s.setRollout(input, value) || s.setBackup(input, value), "unknown input %q", input)
	}
}

func (s *story) setOnNode(node *cluster.Node, field, value string) {
	switch field {
	case "role":
		node.Role = cluster.Role(value)
	case "address":
		node.Address.Host = value
	case "privateAddress":
		node.PrivateAddress.Host = value
	case "hostname":
		node.Hostname = value
	case "instanceId":
		node.InstanceID = value
	case "macAddress":
		node.MAC = value
	case "installDisk":
		node.InstallDisk = value
	case "talosVersion":
		if node.TalosVersion = (cluster.Version{}); value != "none" {
			node.TalosVersion = version(value)
		}
	case "reinstall":
		node.Reinstall = value
	case "maintenanceAddress":
		node.MaintenanceAddress.Host = value
	case "paused":
		node.Paused = value == "true"
	case "patches":
		node.Patches = patch(field, value)
	case "labels":
		key, label, _ := strings.Cut(value, "=")
		node.Labels = map[string]string{key: label}
	default:
		s.t.Fatalf("unknown field %q", field)
	}
}

func patch(input, text string) []cluster.Patch {
	if text == "none" {
		return nil
	}
	return []cluster.Patch{{Path: input + "[0]", Text: text}}
}

var troubles = map[string]trouble{
	"has a slow etcd": etcdIsSlow,

	"is off": off, "hangs": hung, "loses its Talos API": mute, "is firewalled": firewalled, "has a crashing etcd": etcdCrashes,
	"has a crashing API server": apiCrashes, "has a flapping kubelet": kubeletFlaps, "has a crashing kubelet": kubeletCrashes,
	"has a crashing scheduler": schedulerCrashes, "is cut off from the API": kubeletIsCutOff, "is not Ready": nodeIsNotReady,
}

func (s *story) happen(place, event string) {
	if strings.Contains(place, "-") {
		place = cmp.Or(s.spec.Nodes[place].Address.Host, home(place))
	}
	s.rest()
	m := s.at(place)
	words := strings.Fields(event)
	last := words[len(words)-1]
	switch {
	case event == "is blank":
		s.plug(place, s.spec.TalosVersion)
	case event == "belongs to another cluster":
		s.plug(place, s.spec.TalosVersion).foreign = true
	case event == "is bootstrapped by hand":
		s.bootstrapByHand(m)
	case event == "finds no image":
		m.noRegistry = true
	case event == "has its config as user data":
		m.keepAsUserData()
	case event == "has its config as user data, with the mark":
		m.userData = m.config
	case event == "loses its user data":
		m.userData = nil
	case troubles[event] == kubeletIsCutOff:
		m.trouble = kubeletIsCutOff
		s.pass(leaseLife)
	case event == "is back":
		s.revive(m)
	case joinEvents[event] != nil:
		joinEvents[event](s.model, m)
	case troubles[event] != none:
		m.trouble = troubles[event]
	case strings.HasPrefix(event, "moves to "):
		m.host = last
	case strings.HasPrefix(event, "runs Talos "):
		m.talos = version(last)
	case strings.HasPrefix(event, "makes the link "):
		m.laterLink = last
	case strings.HasPrefix(event, "has the disks "):
		m.disks = words[3:]
	case strings.HasPrefix(event, "is joined by hand as "):
		s.joinByHand(place, last)
	default:
		s.t.Fatalf("unknown event %q", event)
	}
	s.rest()
}

// joinByHand gives a new machine the cluster's secrets and no mark.
func (s *stack) joinByHand(host, name string) {
	other := s.clone()
	other.declare(name, host)
	pins := s.record.Pins
	config, err := s.configs(other.spec).Render(cluster.Rendering{
		Node: name, ClusterName: pins.ClusterName, Contract: pins.Contract, Endpoint: pins.Endpoint, Issuer: pins.Issuer, InstallDisk: "/dev/sda",
		Components: cluster.AllAt(s.spec.KubernetesVersion), InstallerImage: cluster.Installer{}.Image("", s.spec.TalosVersion),
	})
	if err != nil {
		panic(err)
	}
	m := s.plug(host, s.spec.TalosVersion)
	m.config, m.outsider, s.byHand = config, true, append(slices.Clone(s.byHand), name)
	s.enter(m, dark)
}

func (s *stack) status() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, m := range slices.SortedFunc(slices.Values(s.machines), func(a, b *machine) int { return cmp.Compare(a.host, b.host) }) {
		what := "blank\t\t"
		if m.foreign {
			what = "of another cluster\t\t"
		} else if m.config != nil {
			what = fmt.Sprintf("%s\tTalos %s, kubelet %s\tendpoint %s", m.name(), m.talos, m.config.Components[cluster.Kubelet], cluster.EndpointHost(m.config.Endpoint))
		}
		for event, trouble := range troubles {
			if m.trouble == trouble {
				what += "\t" + event
			}
		}
		fmt.Fprintf(table, "%s\t%s\n", m.host, what)
	}
	table.Flush()
	var members []string
	for _, member := range s.members {
		members = append(members, member.Name)
	}
	slices.Sort(members)
	fmt.Fprintf(&text, "etcd members: %s\nNodes: %s\n", strings.Join(members, " "), strings.Join(slices.Sorted(maps.Keys(s.nodes)), " "))
	return text.String()
}
