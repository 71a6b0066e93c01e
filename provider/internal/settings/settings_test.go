package settings_test

import (
	"fmt"
	"strings"
	"testing"

	networkpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/network"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
)

const host = "192.0.2.11"

func rendered(t *testing.T, patch cluster.Patch) *cluster.Config {
	t.Helper()
	renderer, err := render.New(cluster.Spec{
		Name: "home", TalosVersion: cluster.NewerTalos, KubernetesVersion: cluster.Version{Major: 1, Minor: 35}, KubernetesEndpoint: "https://192.0.2.1:6443",
		Patches: []cluster.Patch{patch}, Nodes: map[string]cluster.Node{"cp": {Role: cluster.ControlPlane, Address: cluster.Address{Host: host}}},
	}, pki.Placeholder())
	require.NoError(t, err)
	config, err := renderer.Render(cluster.Rendering{Node: "cp"})
	require.NoError(t, err, patch.Text)
	return config
}

// changing is a machine with one link and one disk, which goes from one patch to another.
func changing(t *testing.T, from, to string) settings.Case {
	have := rendered(t, cluster.Patch{Text: from})
	machine := &cluster.Machine{Stage: "running", Hostname: "cp", IPs: []string{host}, Config: have, Hardware: cluster.Hardware{
		SystemDisk: "/dev/sda", Disks: []cluster.Disk{{Path: "/dev/sda", Links: []string{"/dev/disk/by-id/a"}, Status: &cluster.DiskStatus{Transport: "sata"}}},
		Links: []cluster.Link{{Name: "enp0s3", AltNames: []string{"enx02"}, Physical: true, Status: &networkpb.LinkStatusSpec{Driver: "virtio_net"}}},
	}}
	machine.Partitions[cluster.Ephemeral] = cluster.Partition{Size: 18 << 30, Disk: "/dev/sda"}
	return settings.Case{Have: have, Want: rendered(t, cluster.Patch{Text: to}), Machine: machine, Host: host, Wipe: "wipe", Move: "move"}
}

func document(kind, rest string) string {
	return fmt.Sprintf("{apiVersion: v1alpha1, kind: %s, %s}\n---\n", kind, rest)
}

func file(op, path string) string {
	return fmt.Sprintf("machine: {files: [{op: %q, path: %s, content: x}]}\n---\n", op, path)
}

func keys(volume, list string) string {
	return document("VolumeConfig", "name: "+volume+", encryption: {provider: luks2, keys: ["+list+"]}")
}

func TestWhatIsSaidOfAChange(t *testing.T) {
	const (
		cri    = "/etc/cri/conf.d/20-customization.part"
		nodeID = "{slot: 0, nodeID: {}}"
	)
	dhcp := document("DHCPv4Config", "name: enp0s3")
	for _, c := range []struct{ from, to, says string }{
		{to: file("create", "/var/a") + file("append", "/var/a") + file("create", cri) + file("create", "/etc/kubernetes/manifests/a.yaml")},
		{to: file("create", "/variable/a"), says: "refused: machine.files[0].path (/variable/a) is created outside /var"},
		{to: file("create", "/etc/kubernetes/manifests/sub/a.yaml"), says: "refused: machine.files[0].path (/etc/kubernetes/manifests/sub/a.yaml) is created outside"},
		{to: file("", "/var/a"), says: "refused: machine.files[0].path (/var/a) has no op that Talos knows"},
		{to: file("overwrite", "/var/a"), says: "refused: machine.files[0].path (/var/a) has op overwrite, but no earlier entry creates it"},
		{to: file("create", cri) + file("create", cri), says: "refused: machine.files[1].path (" + cri + ") is listed twice"},
		{to: file("overwrite", "/etc/nfsmount.conf"), says: "notice: machine.files[0].path (/etc/nfsmount.conf) has op overwrite. If"},
		{to: "machine: {disks: [{device: /dev/sdb, partitions: [{mountpoint: /var/mnt/a}]}]}", says: "refused: machine.disks[0].device (/dev/sdb) is not a disk of the machine"},

		{from: keys("STATE", nodeID), says: "refused: STATE is encrypted, and the config has no key"},
		{from: keys("STATE", nodeID), to: keys("STATE", "{slot: 1, nodeID: {}}"), says: "refused: STATE has none of the config's keys"},
		{from: keys("EPHEMERAL", nodeID), to: keys("EPHEMERAL", "{slot: 0, nodeID: {}, lockToState: true}"), says: "refused: EPHEMERAL has none of the config's keys"},
		{from: keys("STATE", nodeID), to: keys("STATE", nodeID+", {slot: 1, tpm: {}}"), says: "notice: Talos opens STATE before it reads the new config"},
		{from: "machine: {systemDiskEncryption: {state: {provider: luks2, keys: [" + nodeID + "]}}}", to: keys("STATE", nodeID)},
		{to: document("VolumeConfig", "name: EPHEMERAL, provisioning: {maxSize: 37GiB, diskSelector: {match: 'disk.transport == \"sata\"'}}")},
		{to: document("VolumeConfig", "name: EPHEMERAL, provisioning: {diskSelector: {match: 'disk.transport == \"nvme\"'}}"), says: "refused: EPHEMERAL is not on the disk"},
		{to: document("VolumeConfig", "name: EPHEMERAL, provisioning: {maxSize: 50%}"), says: "notice: Talos never shrinks a volume"},
		{
			from: document("UserVolumeConfig", "name: a, provisioning: {maxSize: 1GiB, diskSelector: {match: system_disk}}"),
			to:   document("UserVolumeConfig", "name: a, provisioning: {maxSize: 1GiB, diskSelector: {match: system_disk}}, encryption: {provider: luks2, keys: ["+nodeID+"]}"),
			says: `notice: UserVolumeConfig["a"] gets another encryption`,
		},
		{to: "machine: {install: {disk: /dev/disk/by-id/a}}"},
		{to: "machine: {install: {disk: /dev/disk/by-id/b}}", says: "standing: Talos is installed on /dev/sda"},
		{to: "machine: {install: {extensions: [{image: registry.example/gvisor}]}}", says: "standing: machine.install.extensions is not in force"},
		{to: "machine: {install: {grubUseUKICmdline: false, extraKernelArgs: [net.ifnames=0]}}"},

		{to: document("DHCPv4Config", "name: enx02") + document("LinkConfig", "name: lo, addresses: [{address: 192.0.2.99/32}]")},
		{to: document("BondConfig", "name: bond0, bondMode: active-backup, links: [enp0s3]") + document("DHCPv4Config", "name: bond0")},
		{to: document("VLANConfig", "name: v7, vlanID: 7, parent: eth0") + dhcp, says: `refused: VLANConfig["v7"].parent (eth0) names a link`},
		{to: "machine: {network: {interfaces: [{interface: bond0, dhcp: true, bond: {mode: active-backup, interfaces: [enp0s3, eth1]}}]}}", says: "refused: machine.network.interfaces[0].bond.interfaces (eth1) names a link"},
		{to: "machine: {network: {interfaces: [{interface: eth1, ignore: true}, {deviceSelector: {driver: 'virtio*'}, dhcp: true}]}}"},
		{to: "machine: {network: {interfaces: [{deviceSelector: {driver: igb}, dhcp: true}]}}", says: "notice: machine.network.interfaces[0].deviceSelector selects no link"},
		{to: document("LinkConfig", "name: enp0s3, mtu: 9000"), says: "notice: A link document turns Talos's default DHCP off"},

		{to: "cluster: {network: {podSubnets: [192.0.0.0/16]}}", says: "refused: The node's address lies in cluster.network.podSubnets"},
		{to: "cluster: {network: {serviceSubnets: [10.97.0.0/16]}}", says: "notice: A pod or service subnet is replaced"},
		{to: "cluster: {etcd: {listenSubnets: [198.51.100.0/24]}}", says: "refused: cluster.etcd.listenSubnets holds no address of the machine"},
		{to: "machine: {kubelet: {nodeIP: {validSubnets: ['!198.51.100.0/24']}}}"},
	} {
		verdict := settings.Judge(changing(t, c.from, c.to))
		var said []string
		for i, texts := range [][]string{verdict.Refusals, verdict.Standing, verdict.Notices} {
			for _, text := range texts {
				said = append(said, []string{"refused: ", "standing: ", "notice: "}[i]+text)
			}
		}
		if c.says == "" {
			require.Empty(t, said, c.to)
			continue
		}
		require.NotEmpty(t, said, c.to)
		require.True(t, strings.HasPrefix(said[0], c.says), "%s\nsays: %s", c.to, said[0])
		require.Empty(t, settings.Judge(changing(t, c.to, c.to+"\n---\nmachine: {nodeLabels: {a: b}}")).Refusals, "a node that has it can be updated: %s", c.to)
	}
}

func TestWhatNeedsAReboot(t *testing.T) {
	module := func(list string) string { return "machine: {kernel: {modules: [" + list + "]}}" }
	address := func(ip string) string {
		return "cluster: {etcd: {advertisedSubnets: [192.0.2.0/24]}}\n---\n" + document("LinkConfig", "name: enp0s3, addresses: [{address: "+ip+"/24}]")
	}
	for _, c := range []struct{ from, to, reason string }{
		{to: "machine: {registries: {mirrors: {docker.io: {endpoints: [https://mirror.example]}}, config: {mirror.example: {tls: {insecureSkipVerify: true}}}}}"},
		{to: "machine: {registries: {config: {ghcr.io: {auth: {auth: eA==}}}}}", reason: `machine.registries.config["ghcr.io"].auth.auth`},
		{to: document("TrustedRootsConfig", "name: own, certificates: x"), reason: `TrustedRootsConfig["own"].certificates`},
		{to: "cluster: {etcd: {image: registry.example/etcd:v3.6.1}}", reason: "cluster.etcd.image"},
		{from: module("{name: a}"), to: module("{name: b, parameters: [x=1]}, {name: a}")},
		{from: module("{name: a}"), to: module("{name: a, parameters: [x=1]}"), reason: "machine.kernel.modules[0].parameters"},
		{from: module("{name: a}"), reason: "machine.kernel.modules[0].name"},
		{to: "machine: {network: {hostname: other}}", reason: "the name of its etcd member"},
		{from: address(host), to: address("192.0.2.51"), reason: "etcd's address"},
		{from: "cluster: {etcd: {advertisedSubnets: [192.0.2.0/24]}}", to: address(host)},
		{from: document("VolumeConfig", "name: EPHEMERAL, provisioning: {maxSize: 18GiB}"), reason: "the size of EPHEMERAL"},
		{from: document("VolumeConfig", "name: EPHEMERAL, provisioning: {maxSize: 37GiB}")},
	} {
		change := changing(t, c.from, c.to)
		require.Equal(t, c.reason, strings.Join(settings.Reboots(change, render.Diff(change.Have, change.Want)).Reboot, ", "), c.to)
	}
}

func TestAMemberThatListensAtItsOldAddressIsNamed(t *testing.T) {
	const bound = "cluster: {etcd: {advertisedSubnets: [192.0.2.0/24]}}"
	c := changing(t, bound, bound)
	c.Machine.Etcd.Moved = true
	require.Contains(t, settings.Judge(c).Standing[0], "Reboot each such control plane")
	require.Empty(t, settings.Reboots(c, cluster.Change{}).Reboot)
}

func TestAFaultOfASecretPatchShowsNoneOfItsValues(t *testing.T) {
	c := changing(t, "", "")
	c.Want = rendered(t, cluster.Patch{Secret: true, Text: file("create", "/etc/hunter2") + document("DHCPv4Config", "name: hunter2a") +
		document("Layer2VIPConfig", "name: 192.0.2.77, link: hunter2b") + "machine: {network: {interfaces: [{interface: hunter2c, dhcp: true}]}}"})
	refusals := settings.Judge(c).Refusals
	require.Len(t, refusals, 4)
	require.NotRegexp(t, "hunter2|192.0.2.77", strings.Join(refusals, "\n"))
}
