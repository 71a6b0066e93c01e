package hetzner

import (
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// settings are the inputs that every cluster has, with the endpoints' defaults.
func (c *construction) settings() values {
	private := c.output(loadBalancerToken, c.prefix, "privateAddress")
	defaults := values{"kubernetesEndpoint": private, "kubeconfigEndpoint": inferx.Unknown}
	switch access := c.in.Get("access"); {
	case !c.sharedIP().IsNull():
		defaults["kubeconfigEndpoint"] = c.sharedIP()
	case c.publicBalancer().IsComputed():
	case c.balancerIsPublic():
		defaults["kubeconfigEndpoint"] = c.output(loadBalancerToken, c.prefix, "publicAddress")
	case isPrivate(access):
		defaults["kubeconfigEndpoint"] = private
	case !access.IsUnknown() && c.pools[0].isLaidOut():
		defaults["kubeconfigEndpoint"] = c.dialled(c.members[0])
	}
	return with(defaults, inferx.Declared[resources.Settings](c.in))
}

// dialled is the address at which the provider reaches a server.
func (c *construction) dialled(m member) property.Value {
	if m.pool.Private || isPrivate(c.in.Get("access")) {
		return c.output(serverToken, m.Name, "privateAddress")
	}
	return c.output(serverToken, m.Name, "publicAddress")
}

func (c *construction) nodes() property.Value {
	nodes := values{}
	for _, m := range c.members {
		var extra []property.Value
		if m.FloatingIP != "" {
			extra = append(extra, floatingIPPatch(c.output(floatingIPToken, m.FloatingIP, "address")))
		}
		if c.traits[m.pool.Name].renamed {
			extra = append(extra, providerIDPatch(c.output(serverToken, m.Name, "cloudId")))
		}
		if m.pool.Role() == cluster.ControlPlane && c.sharesIP() {
			extra = append(extra, c.sharedIPPatch())
		}
		nodes[m.Name] = property.New(with(values{
			"role": property.New(string(m.pool.Role())), "address": c.dialled(m),
			"privateAddress": c.output(serverToken, m.Name, "privateAddress"), "instanceId": c.output(serverToken, m.Name, "cloudId"),
			"labels": m.pool.in.Get("labels").Value(), "taints": m.pool.in.Get("taints").Value(), "patches": c.patches(m.pool, extra...),
			"talosVersion": m.pool.in.Get("talosVersion").Value(), "schematic": m.pool.in.Get("schematic").Value(), "reinstall": m.pool.in.Get("reinstall").Value(),
		}))
	}
	return c.ofAllPools(property.New(nodes))
}

func (c *construction) assignFloatingIPs(nodes inferx.Child) error {
	b := batch{}
	for _, m := range c.members {
		if m.FloatingIP != "" {
			b[childKey{assignmentToken, m.FloatingIP}] = values{
				"floatingIpId": c.output(floatingIPToken, m.FloatingIP, "cloudId"),
				"serverId":     inferx.After(c.output(serverToken, m.Name, "cloudId"), nodes.Output("revision")),
			}
		}
	}
	return c.run(b)
}

// makeControllers always makes both children, so that an update and not a
// delete takes a controller out. It gives autoscaledPools.
func (c *construction) makeControllers(settings inferx.Input, nodes inferx.Child) (property.Value, error) {
	manager, err := c.parent.Child(managerToken, c.parent.Name, with(inferx.Declared[ManagerArgs](settings), c.deploying(), values{
		"podSubnets": texts(c.podSubnets), "revision": nodes.Output("revision"), "cloudControllerManager": c.in.Get("cloudControllerManager").Value(),
		"csi": c.in.Get("csi").Value(), "prefix": property.New(c.prefix),
	}))
	if err != nil {
		return property.Value{}, err
	}
	scaler, err := c.parent.Child(autoscalerToken, c.parent.Name, with(c.autoscalerInputs(settings), values{
		"name": inferx.After(property.New(c.prefix), manager.Output("settled")), "record": nodes.Output("record"),
	}))
	return scaler.Output("pools"), err
}

func (c *construction) controlPlaneAddresses() (addresses []property.Value) {
	for _, m := range c.members {
		if m.pool.Role() == cluster.ControlPlane {
			addresses = append(addresses, c.dialled(m))
		}
	}
	return addresses
}

// deploying are the inputs that Deploying declares, but for the cluster's settings.
func (c *construction) deploying() values {
	return values{
		"location": c.location(), "networkId": c.networkID, "controlPlanes": c.ofAllPools(property.New(c.controlPlaneAddresses())), "taints": c.pools[0].in.Get("taints").Value(),
		"wait": property.New(c.wait), "generation": c.output(sweepToken, c.prefix, "generation"), "clusterToken": c.in.Get("clusterToken").Value(),
	}
}

// autoscalerInputs are those that need nothing of the running cluster.
func (c *construction) autoscalerInputs(settings inferx.Input) values {
	pools, images := values{}, values{}
	for _, p := range c.pools {
		if p.Autoscaled {
			fields := inferx.Declared[WorkerPool](p.in)
			fields["patches"] = c.patches(p, subnetsPatch(c.output(sweepToken, c.prefix, "subnets")))
			pools[p.Name] = property.New(fields)
		}
		if p.Autoscaled && c.hasOwnImage(p) {
			images[p.Name] = c.imageOf(p)
		}
	}
	placing := c.placing(pool{})
	if len(images) > 0 {
		placing["poolImages"] = c.layout(property.New(images))
	}
	return with(inferx.Declared[AutoscalerArgs](settings), c.deploying(), placing, values{
		"workerPools": c.ofAllPools(property.New(pools)), "autoscaler": c.in.Get("autoscaler").Value(),
		"countedWorkers": c.ofAllPools(property.New(float64(len(c.members) - len(c.controlPlaneAddresses())))),
	})
}
