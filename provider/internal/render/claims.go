package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

// claim is a setting that an input decides. It is read from the config after
// each patch, so it catches a merge, a deletion and a JSON Patch alike.
type claim struct {
	read func(*v1alpha1.Config) string
	// object returns the complaint about a new value, or nothing if it agrees.
	object func(value string, p *patch) string
	last   string
}

func (c *claim) check(d *draft, p *patch, node string) error {
	value := c.read(d.main)
	if value == c.last {
		return nil
	}
	c.last = value
	if cause := c.object(value, p); cause != "" {
		return nodeFault(p.Path, node, cause)
	}
	return nil
}

// mustBe objects to any value but the input's own, which is the first allowed.
func mustBe(field, input string, allowed ...string) func(string, *patch) string {
	return func(value string, p *patch) string {
		if slices.Contains(allowed, value) {
			return ""
		}
		return fmt.Sprintf("it sets %s to %s, but %s is %q; set it in one place, or make the two agree", field, p.quote(value), input, allowed[0])
	}
}

func (g generator) claims(d *draft) []*claim {
	claims := slices.Concat(g.inputClaims(), g.labelClaims(), g.imageClaims(), g.secretClaims())
	for _, c := range claims {
		c.last = c.read(d.main)
	}
	return claims
}

func (g generator) inputClaims() []*claim {
	claims := []*claim{
		{
			read:   func(c *v1alpha1.Config) string { return c.MachineConfig.MachineType },
			object: mustBe("machine.type", g.input("role"), string(g.node.Role)),
		},
		{
			read:   func(c *v1alpha1.Config) string { return c.ClusterConfig.ClusterName },
			object: mustBe("cluster.clusterName", "clusterName", g.clusterNames()...),
		},
		{read: endpointOf, object: g.objectToEndpoint},
		{read: reservedAnnotations, object: func(value string, _ *patch) string {
			if value == "" {
				return ""
			}
			return "it sets a machine.nodeAnnotations key that starts with " + cluster.AnnotationPrefix + ", by which the provider knows its nodes; use another prefix"
		}},
	}
	if g.spec.CNI != "" {
		claims = append(claims, &claim{
			read: func(c *v1alpha1.Config) string {
				return cmp.Or(orZero(orZero(c.ClusterConfig.ClusterNetwork).CNI).CNIName, string(cluster.Flannel))
			},
			object: mustBe("cluster.network.cni.name", "cni", string(g.spec.CNI)),
		})
	}
	if disk := g.node.InstallDisk; disk != "" {
		claims = append(claims, &claim{
			read:   func(c *v1alpha1.Config) string { return orZero(c.MachineConfig.MachineInstall).InstallDisk },
			object: mustBe("machine.install.disk", g.input("installDisk"), disk),
		}, &claim{
			read: func(c *v1alpha1.Config) string {
				return fmt.Sprint(orZero(c.MachineConfig.MachineInstall).InstallDiskSelector != nil)
			},
			object: func(string, *patch) string {
				return fmt.Sprintf("it sets machine.install.diskSelector, which Talos would prefer to %s, %q; keep one of the two", g.input("installDisk"), disk)
			},
		})
	}
	return claims
}

func (g generator) clusterNames() []string {
	names := distinct(g.ClusterName, g.spec.Name)
	if !g.isControlPlane() || len(names) == 0 {
		// The workers of an older cluster do not know its name.
		names = append(names, "")
	}
	return names
}

func endpointOf(c *v1alpha1.Config) string {
	endpoint := orZero(orZero(c.ClusterConfig.ControlPlane).Endpoint)
	if endpoint.URL == nil {
		return ""
	}
	if normal, err := cluster.ParseEndpoint(endpoint.String()); err == nil {
		return normal
	}
	return endpoint.Redacted()
}

func (g generator) objectToEndpoint(value string, p *patch) string {
	if g.spec.KubernetesEndpoint == "" && value != g.Endpoint {
		return fmt.Sprintf("it sets cluster.controlPlane.endpoint to %s, which the provider must know too; give it as kubernetesEndpoint", p.quote(value))
	}
	return mustBe("cluster.controlPlane.endpoint", "kubernetesEndpoint", distinct(g.spec.KubernetesEndpoint, g.Endpoint)...)(value, p)
}

func reservedAnnotations(c *v1alpha1.Config) string {
	keys := slices.Sorted(maps.Keys(c.MachineConfig.MachineNodeAnnotations))
	return strings.Join(slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, cluster.AnnotationPrefix) }), ",")
}

var secretFields = []struct {
	name string
	read func(*v1alpha1.Config) string
}{
	{"machine.token", func(c *v1alpha1.Config) string { return c.MachineConfig.MachineToken }},
	{"machine.ca", func(c *v1alpha1.Config) string { return pairText(c.MachineConfig.MachineCA) }},
	{"cluster.id", func(c *v1alpha1.Config) string { return c.ClusterConfig.ClusterID }},
	{"cluster.secret", func(c *v1alpha1.Config) string { return c.ClusterConfig.ClusterSecret }},
	{"cluster.token", func(c *v1alpha1.Config) string { return c.ClusterConfig.BootstrapToken }},
	{"cluster.ca", func(c *v1alpha1.Config) string { return pairText(c.ClusterConfig.ClusterCA) }},
	{"cluster.aggregatorCA", func(c *v1alpha1.Config) string { return pairText(c.ClusterConfig.ClusterAggregatorCA) }},
	{"cluster.etcd.ca", func(c *v1alpha1.Config) string { return pairText(orZero(c.ClusterConfig.EtcdConfig).RootCA) }},
	{"cluster.serviceAccount", func(c *v1alpha1.Config) string { return string(orZero(c.ClusterConfig.ClusterServiceAccount).Key) }},
	{"cluster.secretboxEncryptionSecret", func(c *v1alpha1.Config) string { return c.ClusterConfig.ClusterSecretboxEncryptionSecret }},
	{"cluster.aescbcEncryptionSecret", func(c *v1alpha1.Config) string { return c.ClusterConfig.ClusterAESCBCEncryptionSecret }},
}

func pairText(pair *x509.PEMEncodedCertificateAndKey) string {
	return string(orZero(pair).Crt) + string(orZero(pair).Key)
}

func (g generator) secretClaims() []*claim {
	if g.secrets == pki.Placeholder() {
		return nil // A patch may well repeat the real ones.
	}
	var claims []*claim
	for _, field := range secretFields {
		claims = append(claims, &claim{read: field.read, object: func(value string, _ *patch) string {
			// A patch for all nodes may repeat what only control planes have.
			if full, err := g.generate(cluster.ControlPlane); err == nil && value == field.read(full.main) {
				return ""
			}
			return fmt.Sprintf("it changes %s, which comes from secretsYaml; take it out of the patch, and give a cluster's own secrets as secretsYaml", field.name)
		}})
	}
	return claims
}
