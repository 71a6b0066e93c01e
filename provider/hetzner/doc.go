// Package hetzner is the Pulumi layer of hetzner:Cluster: the component, and
// one file for each kind of child.
//
// Pulumi deletes in the reverse of the order in which it makes them:
//
//	Secrets, Anchor
//	Network, Firewall
//	PlacementGroup, FloatingIp
//	Sweep
//	NatGateway, NatRoute
//	Image, LoadBalancer
//	Server
//	Intent, ClusterNodes
//	FloatingIpAssignment, CloudControllerManager, Autoscaler
//
// Deleting a child that comes after the Sweep changes no machine that holds data:
// the servers of a destroy go with the Sweep.
package hetzner

import "github.com/pulumi/pulumi-go-provider/infer"

// Children lists the resources that the component is made of.
func Children() []infer.InferredResource {
	return []infer.InferredResource{
		anchor(), network(), firewall(), placementGroup(), floatingIP(), sweep(), image(), loadBalancer(), server(),
		natGateway(), natRoute(),
		floatingIPAssignment(), cloudControllerManager(), autoscaler(),
	}
}

const child = "Internal: a child of `hetzner:Cluster`, not for direct use. "
