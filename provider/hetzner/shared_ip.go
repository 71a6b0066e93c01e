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
