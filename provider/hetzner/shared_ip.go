package hetzner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

func (d declaration) sharesIP() bool {
	shared, _ := d.in.Get("controlPlane").Get("sharedIp").Bool()
	return shared
}

// checkSharedIP refuses a kubeconfig that would name an address which the firewall closes.
// checkFirewall does as much for a cluster whose access is public.
func (d declaration) checkSharedIP() {
	firewall := d.in.Get("firewall")
	if !d.sharesIP() || !isPrivate(d.in.Get("access")) || d.in.Get("kubeconfigEndpoint").IsSet() || firewall.HasUnknown() || firewall.Get("id").IsSet() {
		return
	}
	sources := firewall.Get("kubernetesApiSources")
	if !sources.IsSet() {
		sources = firewall.Get("talosApiSources")
	}
	if len(sources.Items()) == 0 {
		d.in.Get("controlPlane").Get("sharedIp").Failf("the firewall would let nobody reach it, and the kubeconfig would name it; " +
			"give firewall.kubernetesApiSources, or remove sharedIp: the load balancer's private address already outlasts a reboot")
	}
}

// sharedIPNames has the address's name, if the cluster has one.
func (c *construction) sharedIPNames() []string {
	if !c.sharesIP() {
		return nil
	}
	return []string{fleet.SharedIP(c.prefix)}
}

// addSharedIP never assigns the address: Talos does, to the control plane that etcd elects.
func (c *construction) addSharedIP(b batch) {
	name, wanted := fleet.SharedIP(c.prefix), c.sharesIP()
	if c.in.Get("controlPlane").Get("sharedIp").IsUnknown() {
		// A preview keeps the one that exists.
		wanted = slices.Contains(readTexts(c.children[childKey{sweepToken, c.prefix}].Read("formerFloatingIps")), name)
	}
	if wanted {
		c.add(b, floatingIPToken, name, values{"location": c.location()})
	}
}

// sharedIP is absent if the control planes share none.
func (c *construction) sharedIP() property.Value {
	switch {
	case c.in.Get("controlPlane").Get("sharedIp").IsUnknown():
		return inferx.Unknown
	case c.sharesIP():
		return c.output(floatingIPToken, fleet.SharedIP(c.prefix), "address")
	}
	return property.Value{}
}

// sharedIPPatch holds the token with which Talos moves the address. A preview may have none.
func (c *construction) sharedIPPatch() property.Value {
	address, given := c.sharedIP(), c.in.Get("clusterToken")
	token := cmp.Or(strings.TrimSpace(given.TextOr("")), c.token)
	if !address.IsString() || given.IsUnknown() || token == "" {
		return inferx.After(inferx.Unknown.WithSecret(true), address)
	}
	text := fmt.Sprintf("{apiVersion: v1alpha1, kind: HCloudVIPConfig, name: %q, link: eth0, apiToken: %q}", address.AsString(), token)
	return inferx.After(property.New(text).WithSecret(true), address)
}
