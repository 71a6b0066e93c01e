package render

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	sideronet "github.com/siderolabs/net"
)

func (g generator) privateIP() (netip.Addr, bool) {
	ip, err := netip.ParseAddr(g.node.PrivateAddress.Host)
	return ip, err == nil
}

// advertise makes the kubelet and etcd use the private address. Subnets that a
// patch gives are kept, if they hold it.
func (g generator) advertise(d *draft, patches []*patch) error {
	ip, ok := g.privateIP()
	if !ok {
		return nil
	}
	settle := func(subnets *[]string, at path) error {
		if len(*subnets) == 0 {
			*subnets = []string{netip.PrefixFrom(ip, ip.BitLen()).String()}
		}
		// Validation words a subnet that cannot be read.
		if kept, err := sideronet.FilterIPs([]netip.Addr{ip}, *subnets); err != nil || len(kept) > 0 || onlyExcludes(*subnets) {
			return nil
		}
		blamed := g.input("privateAddress")
		for _, p := range patches {
			if slices.ContainsFunc(withOldPaths(p.sets), func(set path) bool { return overlaps(set, at) }) {
				blamed = p.Path
			}
		}
		return nodeFault(blamed, g.Node, fmt.Sprintf("%s leaves out %s, which is %s; add that address, or take the setting out of the patch", at, g.input("privateAddress"), ip))
	}
	kubelet := ensure(&ensure(&d.main.MachineConfig.MachineKubelet).KubeletNodeIP)
	err := settle(&kubelet.KubeletNodeIPValidSubnets, pathOf("machine", "kubelet", "nodeIP", "validSubnets"))
	if g.isControlPlane() {
		err = errors.Join(err, settle(&ensure(&d.main.ClusterConfig.EtcdConfig).EtcdAdvertisedSubnets, pathOf("cluster", "etcd", "advertisedSubnets")))
	}
	return err
}

// onlyExcludes holds for a list to which Talos adds every address first.
func onlyExcludes(subnets []string) bool {
	return !slices.ContainsFunc(subnets, func(subnet string) bool { return subnet == "" || subnet[0] != '!' })
}
