package hetzner

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// PoolSettings are what every pool has.
type PoolSettings struct {
	ServerType string            `pulumi:"serverType"`
	Locations  []string          `pulumi:"locations,optional"`
	Labels     map[string]string `pulumi:"labels,optional"`
	Taints     []resources.Taint `pulumi:"taints,optional"`
	Patches    []any             `pulumi:"patches,optional"`
	FloatingIP *bool             `pulumi:"floatingIp,optional"`
	PublicIP   *bool             `pulumi:"publicIp,optional"`
	Exclude    []int             `pulumi:"exclude,optional"`

	TalosVersion *string `pulumi:"talosVersion,optional"`
	Schematic    *string `pulumi:"schematic,optional"`
	Reinstall    *string `pulumi:"reinstall,optional"`
	OnTypeChange *string `pulumi:"onTypeChange,optional"`
}

// Annotate describes the settings.
func (p *PoolSettings) Annotate(a infer.Annotator) {
	const outdates = " In an autoscaled pool only new servers get the change, and the others are reported as outdated."
	const ownSnapshot = " An autoscaled pool needs Kubernetes 1.34 for it. Defaults to the cluster's. " +
		"Changing it builds a snapshot for the pool's new servers, and upgrades and reboots its nodes in turn." + outdates
	a.Describe(&p.ServerType, "Hetzner's server type, such as `cx23`, or `cax11` for Arm. Required. "+
		"Changing it resizes the servers under `onTypeChange: resize`, and otherwise rolls the pool: new servers join, then the old ones are drained and deleted with their local data."+outdates)
	a.Describe(&p.OnTypeChange, "What a new `serverType` does: `replace` rolls the pool, and `resize` drains, stops, rescales and starts each server in turn, "+
		"which keeps its name, addresses and disk. `resize` is not for autoscaled pools. Defaults to `replace`. Changing it changes no server that has the declared type.")
	a.Describe(&p.Locations, "Locations of one network zone, which the servers take in turn. An autoscaled pool's `min` and `max` are shared out over them. "+
		"Defaults to the cluster's `location`. Changing them replaces the servers whose location changes.")
	a.Describe(&p.Labels, "Kubernetes labels of the pool's nodes. Defaults to none. Changing them updates the Nodes, with no reboot."+outdates)
	a.Describe(&p.Taints, "Kubernetes taints of the pool's nodes. Defaults to none. Changing them updates the Nodes, with no reboot."+outdates)
	a.Describe(&p.Patches, "Talos config patches for the pool's nodes, applied after the cluster's and the role's. "+
		"Defaults to none. Changing them rolls the new config out, with a reboot only if it needs one."+outdates)
	a.Describe(&p.FloatingIP, "Give each server a floating IPv4 address on its public link, which outlasts a roll of the pool. Not for autoscaled pools. "+
		"Defaults to false. Changing it to false gives the addresses up.")
	a.Describe(&p.PublicIP, "False gives the servers no public address: they go out through `nat`. All autoscaled pools must agree on it. "+
		"Defaults to true. Changing it rolls the pool."+outdates)
	a.Describe(&p.Exclude, "The numbers, from 1 to `count`, of servers to leave out; the pool is that much smaller. Not for autoscaled pools. "+
		"Defaults to none. Changing it drains and deletes the servers that it gains, and creates those that it loses.")
	a.Describe(&p.TalosVersion, "The pool's Talos release, at most one minor version from the cluster's."+ownSnapshot)
	a.Describe(&p.Schematic, "The ID of the pool's Image Factory schematic, which takes the place of the cluster's."+ownSnapshot)
	a.Describe(&p.Reinstall, resources.DescribeReinstall("each of the pool's nodes in turn")+" Not for autoscaled pools.")
}

// ControlPlane is the pool of control planes.
type ControlPlane struct {
	PoolSettings
	Count int `pulumi:"count"`

	SharedIP *bool `pulumi:"sharedIp,optional"`
}

const countChange = "Changing it adds or removes only the highest-numbered servers."

// Annotate describes the pool.
func (c *ControlPlane) Annotate(a infer.Annotator) {
	a.Describe(&c, "The pool of control planes.")
	a.Describe(&c.Count, "How many control planes there are. Three survive the loss of one. Required. "+countChange)
	a.Describe(&c.SharedIP, "Give the control planes one floating IP, which Talos moves to a healthy one and the firewall guards. It becomes the default `kubeconfigEndpoint`. "+
		"Their configs then hold `clusterToken`. Defaults to false. Changing it updates their configs, with no reboot, and the `kubeconfig`.")
}

// WorkerPool is a pool of workers.
type WorkerPool struct {
	PoolSettings
	Count     *int       `pulumi:"count,optional"`
	Autoscale *Autoscale `pulumi:"autoscale,optional"`
}

// Annotate describes the pool.
func (w *WorkerPool) Annotate(a infer.Annotator) {
	a.Describe(&w, "A pool of like workers, with either a `count` or `autoscale`.")
	a.Describe(&w.Count, "How many servers there are. Required, unless the pool has `autoscale`. "+countChange)
	a.Describe(&w.Autoscale, "Let the cluster autoscaler size the pool. Required, unless the pool has a `count`. Changing it to or from a `count` replaces all its servers.")
}

// Autoscale bounds an autoscaled pool.
type Autoscale struct {
	Min int `pulumi:"min"`
	Max int `pulumi:"max"`
}

// Annotate describes the bounds.
func (s *Autoscale) Annotate(a infer.Annotator) {
	a.Describe(&s, "The bounds of an autoscaled pool.")
	a.Describe(&s.Min, "The fewest servers, which may be 0. Required. Changing it upward creates servers. "+
		"Lowering it only lets the autoscaler remove those that are unneeded, and `autoscaledPools` says why each is still there.")
	a.Describe(&s.Max, "The most servers. Required. Changing it to below the pool's size drains and deletes the servers above it.")
}

// pool is a pool as it was read. What is unknown or faulty is zero.
type pool struct {
	fleet.Pool
	template cluster.Node
	in       inferx.Input
}

// layoutFields decide which servers a pool has.
var layoutFields = []string{"count", "autoscale", "serverType", "onTypeChange", "locations", "floatingIp", "publicIp", "exclude"}

func (p pool) layoutHas(mark func(inferx.Input) bool) bool {
	return slices.ContainsFunc(layoutFields, func(field string) bool { return mark(p.in.Get(field)) })
}

// isLaidOut reports whether it is known which servers the pool has.
func (p pool) isLaidOut() bool {
	return !p.layoutHas(inferx.Input.HasUnknown) && !slices.Contains(p.Locations, "")
}

// readPools reads the control planes and then the workers' pools, by name.
func readPools(in inferx.Input, home string) []pool {
	controlPlanes := readPool(in.Get("controlPlane"), fleet.ControlPlanePool, home)
	if _, known := controlPlanes.in.Get("count").Int(); known && controlPlanes.Most() == 0 {
		controlPlanes.in.Get("count").Failf("that leaves no control plane; give 1, or 3 to survive the loss of one")
	}
	pools := append([]pool{controlPlanes}, readWorkerPools(in.Get("workerPools"), home)...)
	most := 0
	for _, p := range pools {
		most += p.Most()
	}
	if most > cloud.NetworkCapacity {
		in.Get("workerPools").Failf("with the control planes, the pools come to %d servers, and a Hetzner network holds %d; lower a count or an autoscale.max", most, cloud.NetworkCapacity)
	}
	return pools
}

func readWorkerPools(in inferx.Input, home string) []pool {
	var pools []pool
	for name, declared := range in.Entries() {
		switch counted, scaled := declared.Get("count").IsSet(), declared.Get("autoscale").IsSet(); {
		case name == fleet.ControlPlanePool:
			declared.Failf("the control planes have that name; choose another")
		case len(validation.IsDNS1123Label(name)) > 0:
			declared.Failf("the name goes into hostnames; use at most 63 lower-case letters, digits and '-', with a letter or digit at each end")
		case counted == scaled && !declared.IsUnknown():
			declared.Failf("give it either count or autoscale")
		default:
			pools = append(pools, readPool(declared, name, home))
		}
	}
	return pools
}

func readPool(in inferx.Input, name, home string) pool {
	p := pool{in: in, template: resources.ReadTemplate(in), Pool: fleet.Pool{
		Name: name, ServerType: inferx.Parse(in.Get("serverType"), parseName), Count: readSize(in.Get("count")),
		Autoscaled: in.Get("autoscale").IsSet() && !in.IsUnknown(),
		Min:        readSize(in.Get("autoscale").Get("min")), Max: readSize(in.Get("autoscale").Get("max")),
	}}
	p.template.Role = p.Role()
	p.Private = lacksPublicIP(in)
	p.Resize = readOnTypeChange(in.Get("onTypeChange"), p.Autoscaled)
	p.FloatingIP, _ = in.Get("floatingIp").Bool()
	for _, item := range in.Get("locations").Items() {
		location := inferx.Parse(item, parseName)
		if p.Autoscaled && location != "" && slices.Contains(p.Locations, location) {
			item.Failf("it is in the list twice; remove one")
		}
		p.Locations = append(p.Locations, location)
	}
	if len(p.Locations) == 0 {
		p.Locations = []string{home}
	}
	for _, item := range in.Get("exclude").Items() {
		index, known := item.Int()
		if _, counted := in.Get("count").Int(); known && counted && (index < 1 || index > p.Count) {
			item.Failf("the pool has no such server; give a number from 1 to its count")
		}
		p.Exclude = append(p.Exclude, index)
	}
	if _, known := in.Get("autoscale").Get("max").Int(); known && p.Min > p.Max {
		in.Get("autoscale").Failf("its min is above its max; lower min or raise max")
	}
	if p.Autoscaled && (p.FloatingIP || len(p.Exclude) > 0) {
		in.Failf("floatingIp and exclude need numbered servers, which an autoscaled pool does not have; remove them, or give it a count")
	}
	if trigger := in.Get("reinstall"); p.Autoscaled && trigger.IsSet() {
		trigger.Failf("autoscaled servers are replaced, not reinstalled; remove it, and change autoscaler.scaleDownTrigger to replace those that are outdated")
	}
	return p
}

func readSize(in inferx.Input) int {
	size, _ := in.Int()
	if size < 0 || size > cloud.NetworkCapacity {
		in.Failf("give a number from 0 to %d, which is the most servers that a Hetzner network holds", cloud.NetworkCapacity)
		return 0
	}
	return size
}

var hetznerName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

// parseName reads the name of a server type, a load balancer type or a location.
// Only the API knows which exist.
func parseName(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if !hetznerName.MatchString(name) {
		return "", fmt.Errorf("%q is not one of Hetzner's names; give it as the Hetzner Console shows it, such as cx23, lb11 or fsn1", text)
	}
	return name, nil
}
