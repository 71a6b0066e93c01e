package hetzner

import "github.com/pulumi/pulumi/sdk/v3/go/property"

// The private network's DHCP may hand out a route to the metadata service that leads nowhere.
// This one goes by the public link's router, with a metric that beats DHCP's 1024.
const metadataPatch = "{apiVersion: v1alpha1, kind: LinkConfig, name: eth0, up: true, routes: [{destination: 169.254.169.254/32, gateway: 172.31.1.1, metric: 512}]}"

// linkFittings set up the links of a pool's servers.
func (d declaration) linkFittings(p pool) []fitting {
	if !p.Private {
		return []fitting{{"network", property.New(privateLinkPatch)}, {"network", property.New(metadataPatch)}}
	}
	router := "192.0.2.1" // It stands in while the configs are tried.
	if d.router.IsString() {
		router = d.router.AsString()
	}
	// The private link is then the only one, and its DHCP gives no default route.
	return []fitting{{p.in.Get("publicIp").Path(), derived(d.router,
		"{apiVersion: v1alpha1, kind: LinkConfig, name: eth0, up: true, routes: [{gateway: "+router+"}]}\n---\n{apiVersion: v1alpha1, kind: DHCPv4Config, name: eth0}")}}
}
