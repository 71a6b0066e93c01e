package fleet

import (
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Route names a cluster's default route.
func Route(prefix string) string { return prefix + "-nat" }

// Gateway names the server that the route leads to. Another type or location is
// another server, so that the old one forwards until the new one exists.
func Gateway(prefix, serverType, location string) string {
	return Route(prefix) + "-" + cluster.Digest(serverType, location)[:6]
}

// RouteOf names the route of a gateway's cluster.
func RouteOf(gateway string) string { return gateway[:max(0, strings.LastIndex(gateway, "-"))] }

// IsGateway reports whether Gateway could give a name. A pool's server has a number too.
func IsGateway(prefix, name string) bool {
	kind, found := strings.CutPrefix(name, Route(prefix)+"-")
	return found && !strings.Contains(kind, "-")
}

// SharedIP names the floating IP that the control planes share.
func SharedIP(prefix string) string { return prefix + "-api" }

// IsSharedIP reports whether a floating IP is that one. A server's ends in a number.
func IsSharedIP(name string) bool { return strings.HasSuffix(name, SharedIP("")) }
