package plan_test

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// tick is the time that passes between two looks.
const tick = 5 * time.Second

// model is a cluster reduced to what the planner can see and break: machines,
// etcd's members and Nodes. It is pure, and time passes only when it is told to.
type model struct {
	now      time.Time
	machines []*machine
	members  []cluster.Member
	nodes    map[string]*kubeNode
	// manifests is that of the last sync.
	manifests string
	// byHand names the nodes that somebody else joined.
	byHand []string
	// unpublished is in the name of every image that the registry lacks.
	unpublished string
	serial      uint64
	looks       int
	// lag gives the ticks that a machine spends in its next stage.
	lag     func() int
	pool    pool
	backups backups
	keys    keyring
}

type stage int

const (
	maintenance stage = iota
	// accepted still looks blank, and told still looks healthy: Talos replies first.
	accepted
	installing
	told
	stopping
	dark
	booting
	running
)

type trouble int

const (
	none trouble = iota
	off
	// hung is frozen, and goes on with the same boot afterwards.
	hung
	// mute has no Talos API, while its etcd and kubelet work.
	mute
	// firewalled answers only through a control plane.
	firewalled
	etcdCrashes
	apiCrashes
	// kubeletFlaps fails its health check at every other look, and works all the while.
	kubeletFlaps
	kubeletCrashes
	schedulerCrashes
	// kubeletIsCutOff is healthy and cannot reach the API. nodeIsNotReady reaches it, and says so.
	kubeletIsCutOff
	nodeIsNotReady
	// etcdIsSlow answers no call in time, and etcdElects says that it has no leader. Both keep their vote.
	etcdIsSlow
	etcdElects
)

type machine struct {
	host, mac string
	trouble   trouble
	// foreign has another cluster's secrets. outsider has ours, and is somebody else's.
	foreign, outsider bool
	disks             []string
	talos, nextTalos  cluster.Version
	storage
	joiner
	instance
	noRegistry bool
	// ownName is its hostname if its config gives none, and kubeletCA has signed its kubelet's certificate.
	ownName, kubeletCA string
	stage              stage
	wait               int
	// wipes erases all at the next boot, and wipesEtcd only the data of etcd.
	wipes, wipesEtcd bool

	formatted  bool
	partitions [2]cluster.Partition

	config, staged *cluster.Config
	id, boot       string
	// starting counts the ticks after a boot until its API server is up.
	starting int
	// member is the ID in its etcd data, or 0 if it has none.
	member uint64
	// alone is set if that data is of a second etcd, whose only member it is.
	alone bool
	// founding, promotable and left hold until the next boot.
	founding, promotable, left bool
}

type kubeNode struct {
	cluster.KubeNode
	machineID string
	outsider  bool
	// skipped is set if a drain evicted nothing though the kubelet worked.
	skipped bool
}

func (c *model) next(prefix string) string {
	c.serial++
	return fmt.Sprint(prefix, c.serial)
}

// plug puts a blank machine at an address, in the place of any other.
func (c *model) plug(host string, talos cluster.Version) *machine {
	m := &machine{host: host, talos: talos, boot: c.next("boot-"), disks: []string{"/dev/sda"}}
	m.mac = fmt.Sprintf("02:00:00:00:%02x:%02x", c.serial/256, c.serial%256)
	c.machines = append(slices.DeleteFunc(c.machines, func(old *machine) bool { return old.host == host }), m)
	return m
}

func (c *model) at(host string) *machine {
	if i := slices.IndexFunc(c.machines, func(m *machine) bool { return m.host == host }); i >= 0 {
		return c.machines[i]
	}
	return nil
}

func (m *machine) powered() bool { return m.trouble != off && m.trouble != hung }
func (m *machine) working() bool { return m.powered() && (m.stage == running || m.stage == told) }

func (m *machine) aboutToStop() bool { return m.powered() && (m.stage == accepted || m.stage == told) }

func (m *machine) controlPlane() bool {
	return m.config != nil && m.config.Role == cluster.ControlPlane
}

func (m *machine) name() string {
	if m.config == nil {
		return "the machine at " + m.host
	}
	return cmp.Or(m.config.Hostname, m.ownName)
}

// revive ends a machine's trouble.
func (c *model) revive(m *machine) {
	if m.trouble == off && m.stage != maintenance {
		c.enter(m, dark)
	}
	m.trouble = none
}

// bootstrapByHand wipes a control plane's data and starts a second etcd on it.
func (c *model) bootstrapByHand(m *machine) {
	c.serial++
	m.member, m.alone = c.serial, true
}

// split reports whether two etcd clusters each have a quorum.
func (c *model) split() bool {
	return c.quorum() && slices.ContainsFunc(c.machines, func(m *machine) bool { return m.alone && m.working() })
}

func (c *model) member(id uint64) *cluster.Member {
	if i := slices.IndexFunc(c.members, func(m cluster.Member) bool { return m.ID == id }); i >= 0 {
		return &c.members[i]
	}
	return nil
}

func (c *model) removeMember(id uint64) {
	c.members = slices.DeleteFunc(slices.Clone(c.members), func(m cluster.Member) bool { return m.ID == id })
}

func (c *model) runsEtcd(m *machine) bool {
	return m.working() && m.trouble != etcdCrashes && c.member(m.member) != nil
}

func (c *model) votes(m *machine) bool { return c.runsEtcd(m) && !c.member(m.member).Learner }

// census counts the voters, those that run, and those of them that are not about to stop.
func (c *model) census() (voters, up, staying int) {
	for _, member := range c.members {
		if !member.Learner {
			voters++
		}
	}
	for _, m := range c.machines {
		if c.votes(m) {
			if up++; m.stage == running {
				staying++
			}
		}
	}
	return voters, up, staying
}

func (c *model) quorum() bool {
	voters, up, _ := c.census()
	return 2*up > voters
}

// What crashes an API server: a flag that does not exist, one that exists only
// from 1.36 on, and one release.
const (
	badFlag    = "no-such-flag"
	newFlag    = "new-in-136"
	badRelease = "v1.35.13"
)

var badVersion = version(badRelease)

func (m *machine) apiStarts() bool {
	api := m.config.Components[cluster.APIServer]
	has := func(flag string) bool { return bytes.Contains(m.config.Data, []byte(flag)) }
	return m.trouble != apiCrashes && api != badVersion && !has(badFlag) && (api.Minor >= 36 || !has(newFlag))
}

func (c *model) servesAPI(m *machine) bool {
	return c.votes(m) && c.quorum() && m.starting == 0 && m.apiStarts()
}

func (c *model) api() bool { return slices.ContainsFunc(c.machines, c.servesAPI) }

// apiAt takes any host that is no machine's for a load balancer.
func (c *model) apiAt(endpoint string) bool {
	if m := c.at(cluster.EndpointHost(endpoint)); m != nil {
		return c.servesAPI(m)
	}
	return endpoint == balancer && c.api()
}

// findsEtcd has no discovery service to fall back on.
func (c *model) findsEtcd(endpoint string) bool {
	m := c.at(cluster.EndpointHost(endpoint))
	return m != nil && c.votes(m) && c.quorum() || c.apiAt(endpoint)
}

const balancer = "https://api.example:6443"

func (c *model) enter(m *machine, stage stage) { m.stage, m.wait = stage, c.lag() }

// pass lets some time go by, and reports whether anything but a lease changed.
func (c *model) pass(length time.Duration) (changed bool) {
	c.now = c.now.Add(length)
	for _, m := range c.machines {
		if !m.powered() || m.stage == maintenance || m.stage == running {
			continue
		}
		changed = true
		for m.wait--; m.wait < 0 && m.stage != maintenance && m.stage != running; m.wait-- {
			c.advance(m)
		}
	}
	for _, m := range c.machines {
		if m.starting > 0 && m.working() {
			m.starting, changed = m.starting-1, true
		}
		changed = m.working() && m.controlPlane() && c.superviseEtcd(m) || changed
	}
	if c.api() && !c.refusesWrites() {
		for _, m := range c.machines {
			changed = m.working() && !m.foreign && m.trouble != kubeletCrashes && m.trouble != kubeletIsCutOff && !c.cutOff(m) && c.heartbeat(m) || changed
		}
	}
	return changed
}

// rest lets time go by until nothing changes any more.
func (c *model) rest() {
	for changed := true; changed; {
		changed = c.pass(tick)
	}
}

func (c *model) advance(m *machine) {
	switch m.stage {
	case accepted:
		c.enter(m, installing)
	case told:
		c.enter(m, stopping)
	case installing, stopping:
		c.enter(m, dark)
	case dark:
		c.boot(m)
	case booting:
		m.stage = running
	}
}

func (c *model) boot(m *machine) {
	if m.staysOff {
		m.staysOff, m.trouble, m.member, m.wait = false, off, 0, 1
		return
	}
	m.boot, m.founding, m.promotable, m.left = c.next("boot-"), false, false, false
	if m.gaveUp = false; m.wipes || m.wipesEtcd {
		m.member, m.alone, m.wipesEtcd = 0, false, false
	}
	if m.wipes {
		m.formatted, m.partitions, m.kubeletCA = false, [2]cluster.Partition{}, ""
	}
	if m.wipes && m.erase() {
		m.stage = maintenance
		return
	}
	if m.staged != nil {
		m.config, m.staged = m.staged, nil
	}
	if !m.nextTalos.IsZero() {
		m.talos, m.nextTalos = m.nextTalos, cluster.Version{}
	}
	if m.format(); m.id == "" {
		m.id = c.next("machine-")
	}
	m.starting = 2 * c.lag()
	c.enter(m, booting)
}

// superviseEtcd founds, joins or promotes as Talos does. A newcomer evicts a
// member of its own name, and etcd admits one only while all are healthy voters.
func (c *model) superviseEtcd(m *machine) (changed bool) {
	add := func(learner bool) {
		c.serial++
		m.member, m.promotable = c.serial, learner
		c.members = append(slices.Clone(c.members), cluster.Member{ID: m.member, Name: m.name(), PeerHosts: []string{m.host}, Learner: learner})
	}
	switch {
	case m.left || m.trouble == etcdCrashes || m.pulling || m.gaveUp:
		return false
	case m.member == 0 && m.founding:
		c.members = nil
		add(false)
	case m.member == 0 && c.findsEtcd(m.config.Endpoint):
		if i := slices.IndexFunc(c.members, func(old cluster.Member) bool { return old.Name == m.name() }); i >= 0 {
			c.removeMember(c.members[i].ID)
		}
		if _, up, _ := c.census(); up < len(c.members) {
			return false
		}
		add(true)
	case m.promotable && !m.unpromoted && c.quorum() && c.member(m.member) != nil:
		c.members = slices.Clone(c.members)
		c.member(m.member).Learner, m.promotable = false, false
	default:
		return false
	}
	return true
}

var (
	workerPods       = map[string]cluster.Pod{"kube-proxy": {Ready: true}, "kube-dns": {Ready: true}}
	controlPlanePods = map[string]cluster.Pod{
		"kube-proxy": {Ready: true}, "kube-dns": {Ready: true},
		"kube-apiserver": {Ready: true}, "kube-controller-manager": {Ready: true}, "kube-scheduler": {Ready: true},
	}
)

// heartbeat registers a Node, also one that was deleted, and keeps it up.
func (c *model) heartbeat(m *machine) (changed bool) {
	// Of two machines with one name, the newer has the last word.
	if slices.ContainsFunc(c.machines[slices.Index(c.machines, m)+1:], func(twin *machine) bool { return twin.working() && twin.name() == m.name() }) {
		return false
	}
	node := c.nodes[m.name()]
	if node == nil {
		node = &kubeNode{KubeNode: cluster.KubeNode{Name: m.name(), UID: c.next("node-")}}
		c.nodes[m.name()] = node
		c.noteNewNode(node.Name)
	}
	kubelet := m.config.Components[cluster.Kubelet]
	changed = node.BootID != m.boot || node.Kubelet != kubelet || node.Mark != m.config.Mark
	node.machineID, node.outsider, node.IP, node.ControlPlane = m.id, m.outsider, m.host, m.controlPlane()
	node.Mark, node.BootID, node.Kubelet, node.Renewed, node.Pods = m.config.Mark, m.boot, kubelet, c.now, workerPods
	if m.controlPlane() {
		node.Pods = podsOf(m)
	}
	return changed
}

func (c *model) clone() *model {
	clone := *c
	clone.machines, clone.nodes = nil, map[string]*kubeNode{}
	for _, m := range c.machines {
		clone.machines = append(clone.machines, new(*m))
	}
	for name, node := range c.nodes {
		clone.nodes[name] = new(*node)
	}
	return &clone
}
