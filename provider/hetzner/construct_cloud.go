package hetzner

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// construction holds what the children that are made so far have given.
type construction struct {
	declaration
	parent *inferx.Parent
	// unknown names an unknown input that decides which servers there are, if any does.
	unknown string

	// prefix and owner are the Anchor's pins.
	prefix, owner string
	members       []member

	secretsYAML, sshKeyID, networkID, firewallID property.Value
	// natAddress is the public one of the gateway, if the provider runs one.
	natAddress property.Value
	// token is the provider's, for Hetzner's API.
	token string

	mu       sync.Mutex
	children map[childKey]inferx.Child
}

// member is a server with its pool.
type member struct {
	fleet.Server
	pool pool
}

type childKey struct{ token, name string }

// output is one of a child's outputs. The child must have been made.
func (c *construction) output(token, name, output string) property.Value {
	return c.children[childKey{token, name}].Output(output)
}

// batch is a set of children that are made at the same time.
type batch map[childKey]values

// droppable are the children that an ordinary update may delete.
var droppable = []string{serverToken, placementGroupToken, floatingIPToken, assignmentToken, imageToken, firewallToken, gatewayToken, routeToken}

// add takes a child that stands for something in the cloud. Each comes after the Anchor.
func (c *construction) add(b batch, token, name string, inputs values) {
	onDestroy := c.in.Get("onDestroy").Value()
	// A droppable child does not inherit retainOnDelete. This keeps it in a destroy alone.
	if c.parent.Retained {
		onDestroy = property.New(string(cluster.Leave))
	}
	b[childKey{token, name}] = with(inputs, values{"name": property.New(name), "owner": inferx.After(property.New(c.owner), c.sshKeyID), "onDestroy": onDestroy})
}

func (c *construction) run(b batch) error {
	group := safely.NewGroup()
	for key, inputs := range b {
		var options []inferx.Option
		if slices.Contains(droppable, key.token) {
			options = append(options, inferx.Droppable())
		}
		group.Go(func() error {
			made, err := c.parent.Child(key.token, key.name, inputs, options...)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.children[key] = made
			return err
		})
	}
	return group.Wait()
}

// layout keeps secret what follows from a secret pool or location.
func (c *construction) layout(value property.Value) property.Value {
	return value.WithSecret(c.layoutIsSecret())
}

// ofAllPools gives a value that follows from every pool, and so may be unknown.
func (c *construction) ofAllPools(value property.Value) property.Value {
	if c.unknown != "" {
		return inferx.After(inferx.Unknown.WithSecret(value.Secret()), value)
	}
	return value
}

// ofPool gives a value that follows from a server's pool, and so may be unknown.
func (c *construction) ofPool(m member, text string) property.Value {
	if !m.pool.isLaidOut() {
		return c.layout(inferx.Unknown)
	}
	return c.layout(property.New(text))
}

func (c *construction) serverNames() []string {
	var names []string
	for _, m := range c.members {
		names = append(names, m.Name)
	}
	if gateway, _, _ := c.gateway(); gateway != "" {
		names = append(names, gateway)
	}
	return names
}

func (c *construction) location() property.Value {
	return derived(c.in.Get("location").Value(), c.home)
}

func (c *construction) makeAnchor() error {
	in, owner := c.in, resources.OwnerOf(c.parent)
	anchor, err := c.parent.Child(anchorToken, c.parent.Name, with(values{
		// Everything comes after the Anchor, and so after the resources that any input names.
		"name": inferx.After(property.New(fleet.Prefix(c.parent.Name, owner)), in.Value()), "owner": property.New(owner), "onDestroy": in.Get("onDestroy").Value(),
		"location": c.location(), "offers": c.ofAllPools(c.layout(texts(offersOf(c.pools)))), "network": in.Get("network").Value(),
		"firewallId": in.Get("firewall").Get("id").Value(), "snapshotId": in.Get("snapshotId").Value(),
		"secretsYaml": c.secretsYAML, "access": in.Get("access").Value(), "adopt": in.Get("adopt").Value(), "restores": property.New(in.Get("restore").IsSet()),
		"pools": c.countedPools(),
	}))
	if err != nil {
		return err
	}
	// Every other child's name follows from the pins, and Pulumi deletes each child
	// that is not registered under its name. Only a cluster that --target has kept
	// from existing at all may do without them, or without its layout.
	name := anchor.Read("name")
	switch exists := !c.parent.Preview && !c.secretsYAML.IsComputed(); {
	case exists && name.IsUnknown():
		return errors.New("the Anchor was passed over, and the names of the other children come from it; run `pulumi up` without --target or --exclude")
	case exists && c.unknown != "":
		return fmt.Errorf("%s is not known, since the resource that gives it was passed over; run `pulumi up` without --target or --exclude", c.unknown)
	}
	c.prefix, c.owner = name.TextOr(fleet.Prefix(c.parent.Name, owner)), anchor.Read("owner").TextOr(owner)
	c.sshKeyID, c.children = anchor.Output("cloudId"), map[childKey]inferx.Child{}
	roster, err := readRoster(anchor.Read("roster").TextOr(""))
	if err != nil {
		return err
	}
	for _, p := range c.pools {
		for _, server := range roster.Servers(p.Pool, c.prefix) {
			if p.isLaidOut() {
				c.members = append(c.members, member{server, p})
			}
		}
	}
	return nil
}

// recallServers keeps in a preview the servers of the pools that are not known.
func (c *construction) recallServers() error {
	sweep := c.children[childKey{sweepToken, c.prefix}]
	floatingIPs := readTexts(sweep.Read("formerFloatingIps"))
	for _, name := range readTexts(sweep.Read("formerServers")) {
		// A server of no declared pool is dropped, unless the pools are not known at all.
		p := pool{in: c.in.Get("workerPools")}
		if i := slices.IndexFunc(c.pools, func(p pool) bool { return p.Named(c.prefix, name) }); i >= 0 {
			p = c.pools[i]
		} else if !p.in.IsUnknown() {
			continue
		}
		server, ok := fleet.Recall(name)
		mayFloat := p.in.Get("floatingIp").IsUnknown() && slices.Contains(floatingIPs, server.FloatingIP)
		if !p.FloatingIP && !mayFloat {
			server.FloatingIP = ""
		}
		if ok && !p.isLaidOut() {
			c.members = append(c.members, member{server, p})
		}
	}
	return nil
}

// makeGround makes the network and the firewall, unless they are known to be the user's.
func (c *construction) makeGround() error {
	b, network, firewall := batch{}, c.in.Get("network"), c.in.Get("firewall")
	if network.IsUnknown() || !network.Get("id").IsSet() {
		c.add(b, networkToken, c.prefix, values{"location": c.location(), "network": network.Value()})
	}
	if firewall.IsUnknown() || !firewall.Get("id").IsSet() {
		c.add(b, firewallToken, c.prefix, values{"firewall": firewall.Value()})
	}
	err := c.run(b)
	c.networkID, c.firewallID = c.idOf(network.Get("id"), networkToken), c.idOf(firewall.Get("id"), firewallToken)
	return err
}

// makePlaces makes the servers' placement groups and floating IPs.
func (c *construction) makePlaces() error {
	b := batch{}
	c.addSharedIP(b)
	for _, m := range c.members {
		c.add(b, placementGroupToken, m.PlacementGroup, nil)
		if m.FloatingIP != "" {
			c.add(b, floatingIPToken, m.FloatingIP, values{"location": c.ofPool(m, m.Location)})
		}
	}
	return c.run(b)
}

// idOf is the user's own object, or else the child's.
func (c *construction) idOf(given inferx.Input, token string) property.Value {
	if given.IsSet() {
		return derived(given.Value(), given.TextOr(""))
	}
	return c.output(token, c.prefix, "cloudId")
}

func (c *construction) makeSweep() error {
	var floatingIPs []string
	ground := []property.Value{c.firewallID, c.sshKeyID}
	for _, m := range c.members {
		if group, made := c.children[childKey{placementGroupToken, m.PlacementGroup}]; made {
			ground = append(ground, group.Output("cloudId"))
		}
		if address, made := c.children[childKey{floatingIPToken, m.FloatingIP}]; made {
			floatingIPs, ground = append(floatingIPs, m.FloatingIP), append(ground, address.Output("cloudId"))
		}
	}
	if address, made := c.children[childKey{floatingIPToken, fleet.SharedIP(c.prefix)}]; made {
		floatingIPs, ground = append(floatingIPs, fleet.SharedIP(c.prefix)), append(ground, address.Output("cloudId"))
	}
	shaping := values{"autoscaler": c.in.Get("autoscaler").Value(), "cloudControllerManager": c.in.Get("cloudControllerManager").Value()}
	shaping["csi"] = c.in.Get("csi").Value()
	for _, p := range c.pools {
		if p.Autoscaled {
			shaping[p.in.Path()] = p.in.Value()
		}
	}
	controllers := inferx.NewInput(property.NewMap(with(shaping)))

	b := batch{}
	c.add(b, sweepToken, c.prefix, values{
		"location": c.location().WithDependencies(c.parent.Dependencies), "sshKeyId": c.sshKeyID, "networkId": inferx.After(c.networkID, ground...),
		"servers": c.ofAllPools(texts(c.serverNames())), "floatingIps": c.ofAllPools(texts(floatingIPs)), "deletionProtection": c.in.Get("deletionProtection").Value(),
		"controllers": inferx.After(derived(controllers.Value(), resources.DigestOf(controllers.Plain())), c.secretsYAML),
	})
	maps.Copy(b[childKey{sweepToken, c.prefix}], c.homes())
	err := c.run(b)
	c.networkID = inferx.After(c.networkID, c.output(sweepToken, c.prefix, "generation"))
	return err
}

// placing is for the servers of a pool, or with the zero pool for those of any.
func (c *construction) placing(p pool) values {
	return values{"image": c.imageOf(p), "sshKeyId": c.sshKeyID, "firewallId": c.firewallID, "networkId": c.networkID}
}

func (c *construction) makeServers() error {
	b := batch{}
	for _, m := range c.members {
		inputs := with(c.placing(m.pool), values{
			"role": property.New(string(m.pool.Role())), "access": c.in.Get("access").Value(),
			"serverType": c.ofPool(m, m.pool.ServerType), "location": c.ofPool(m, m.Location),
			"placementGroupId":   c.output(placementGroupToken, m.PlacementGroup, "cloudId"),
			"deletionProtection": c.in.Get("deletionProtection").Value(),
		})
		// Whatever keeps a server then keeps the way to the Kubernetes API too.
		inputs["role"] = inferx.After(inputs["role"], c.output(loadBalancerToken, c.prefix, "cloudId"))
		if m.FloatingIP != "" {
			inputs["role"] = inferx.After(inputs["role"], c.output(floatingIPToken, m.FloatingIP, "cloudId"))
		}
		if m.pool.Private {
			inputs["publicIp"] = inferx.After(c.layout(property.New(false)), c.router)
		}
		c.add(b, serverToken, m.Name, inputs)
	}
	return c.run(b)
}

func (c *construction) serverInfos() property.Value {
	infos := values{}
	for _, m := range c.members {
		info := values{
			"serverId": c.output(serverToken, m.Name, "cloudId"), "pool": property.New(m.pool.Name), "index": property.New(float64(m.Index)),
			"serverType": property.New(m.pool.ServerType), "location": property.New(m.Location),
			"publicAddress": c.output(serverToken, m.Name, "publicAddress"), "privateAddress": c.output(serverToken, m.Name, "privateAddress"),
		}
		if m.FloatingIP != "" {
			info["floatingIp"] = c.output(floatingIPToken, m.FloatingIP, "address")
		}
		infos[m.Name] = property.New(info)
	}
	return c.ofAllPools(c.layout(property.New(infos)))
}
