// Package hetzner is the Pulumi layer of hetzner:Cluster: the component, and
// one file for each kind of child.
//
// Pulumi deletes in the reverse of the order in which it makes them:
//
//	Secrets, Anchor
//	Network, Firewall, PlacementGroup, FloatingIp
//	Sweep
//	Image, LoadBalancer
//	Server
//	Intent, ClusterNodes
//	FloatingIpAssignment, CloudControllerManager, Autoscaler
//
// ClusterNodes is what refuses a protected destroy, so deleting a child that
// comes after it changes nothing.
package hetzner

import "github.com/pulumi/pulumi-go-provider/infer"

// Children lists the resources that the component is made of.
func Children() []infer.InferredResource {
	return []infer.InferredResource{
		anchor(), network(), firewall(), placementGroup(), floatingIP(), sweep(), image(), loadBalancer(), server(),
		floatingIPAssignment(), cloudControllerManager(), autoscaler(),
	}
}

const child = "A child of `hetzner:Cluster`, not for direct use. "
