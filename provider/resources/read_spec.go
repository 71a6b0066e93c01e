package resources

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// readSpec is the one place where a cluster's inputs become a Spec. What is
// unknown or faulty is left zero, so the Spec is complete only if nothing is.
func readSpec(in inferx.Input, factoryHost string) cluster.Spec {
	spec := readSettings(in, factoryHost)
	nodes := in.Get("nodes")
	spec.Nodes = readNodes(nodes)
	for name, declared := range nodes.Entries() {
		if node, read := spec.Nodes[name]; read {
			node.TalosVersion = ReadOwnTalosVersion(declared, spec)
			node.Size = in.Get("sizes").Get(name).TextOr("")
			spec.Nodes[name] = node
		}
	}
	checkDistinct(nodes, spec.Nodes)
	checkHasControlPlane(nodes, spec.Nodes)
	return spec
}

// readSettings reads all of a Spec but its nodes.
func readSettings(in inferx.Input, factoryHost string) cluster.Spec {
	spec := readTeardown(in)
	spec.Name = inferx.Parse(in.Get("clusterName"), parseClusterName)
	readVersions(in, &spec)
	spec.KubernetesEndpoint = inferx.Parse(in.Get("kubernetesEndpoint"), cluster.ParseEndpoint)
	spec.KubeconfigEndpoint = inferx.Parse(in.Get("kubeconfigEndpoint"), cluster.ParseEndpoint)
	spec.Patches = readPatches(in.Get("patches"))
	spec.ControlPlanePatches = readPatches(in.Get("controlPlanePatches"))
	spec.WorkerPatches = readPatches(in.Get("workerPatches"))
	spec.Installer, spec.FactoryHost = readInstaller(in), factoryHost
	spec.CNI = cluster.CNI(readEnum[Cni](in.Get("cni")))
	spec.WaitFor = inferx.Parse(in.Get("waitFor"), cluster.ParseLevel)
	spec.Rollout = readRollout(in.Get("rollout"))
	spec.Backup, spec.Restore = readBackup(in.Get("backup")), readRestore(in.Get("restore"))
	spec.Reinstall = readTrigger(in.Get("reinstall"))
	spec.Defragment = readTrigger(in.Get("defragment"))
	spec.PruneManifests, _ = in.Get("pruneManifests").Bool()
	return spec
}

// readTeardown reads the part of a Spec that Teardown declares.
func readTeardown(in inferx.Input) cluster.Spec {
	timeouts, defaults := in.Get("timeouts"), cluster.DefaultTimeouts()
	protected, _ := in.Get("deletionProtection").Bool()
	return cluster.Spec{
		Timeouts: cluster.Timeouts{
			Reach:  cmp.Or(inferx.Parse(timeouts.Get("reach"), parseDuration), defaults.Reach),
			Boot:   cmp.Or(inferx.Parse(timeouts.Get("boot"), parseDuration), defaults.Boot),
			Drain:  cmp.Or(inferx.Parse(timeouts.Get("drain"), parseDuration), defaults.Drain),
			Health: cmp.Or(inferx.Parse(timeouts.Get("health"), parseDuration), defaults.Health),
		},
		OnDestroy:          cluster.OnDestroy(readEnum[OnDestroy](in.Get("onDestroy"))),
		DeletionProtection: protected,
		Adopt:              cmp.Or(cluster.Adopt(readEnum[Adopt](in.Get("adopt"))), cluster.AdoptNever),
	}
}

// readVersions leaves zero each version that does not go with the others.
func readVersions(in inferx.Input, spec *cluster.Spec) {
	talos := inferx.Parse(in.Get("talosVersion"), parseTalosVersion)
	kubernetes := inferx.Parse(in.Get("kubernetesVersion"), cluster.ParseVersion)
	if !talos.IsZero() && !kubernetes.IsZero() {
		if err := cluster.CheckPair(talos, kubernetes); err != nil {
			in.Get("kubernetesVersion").Failf("%v", err)
			kubernetes = cluster.Version{}
		}
	}
	spec.TalosVersion, spec.KubernetesVersion = talos, kubernetes

	given := in.Get("configContract")
	switch contract := inferx.Parse(given, parseContract); {
	case contract.Compare(cluster.NewestContract) > 0:
		given.Failf("this provider generates config defaults up to Talos %s, which newer releases accept too; set v%[1]s or leave it out", cluster.NewestContract.Short())
	case !talos.IsZero() && contract.Compare(talos.Series()) > 0:
		given.Failf("%s is newer than talosVersion %s, which would reject such a config; set v%s or older", contract.Short(), talos, talos.Short())
	default:
		spec.Contract = contract
	}
}

// ReadOwnTalosVersion reads the talosVersion of a node or a pool. It gives zero
// if that is the cluster's, or does not go with the cluster's versions.
func ReadOwnTalosVersion(in inferx.Input, spec cluster.Spec) cluster.Version {
	return inferx.Parse(in.Get("talosVersion"), func(text string) (cluster.Version, error) {
		own, err := parseTalosVersion(text)
		shared := spec.TalosVersion
		switch {
		case err != nil || own == shared:
			return cluster.Version{}, err
		case !shared.IsZero() && max(own.Minor-shared.Minor, shared.Minor-own.Minor) > 1:
			return cluster.Version{}, fmt.Errorf("%s is more than one minor version from the cluster's %s; give a nearer release, or leave it out", own, shared)
		case spec.Contract.Compare(own.Series()) > 0:
			return cluster.Version{}, fmt.Errorf("%s would reject a config of configContract %s; set that to v%s, or give a newer release", own, spec.Contract.Short(), own.Short())
		case !spec.KubernetesVersion.IsZero():
			if err := cluster.CheckPair(own, spec.KubernetesVersion); err != nil {
				return cluster.Version{}, fmt.Errorf("kubernetesVersion %w", err)
			}
		}
		return own, nil
	})
}

// readTrigger drops the space around a trigger, so that a file's last newline asks for nothing.
func readTrigger(in inferx.Input) string { return strings.TrimSpace(in.TextOr("")) }

// readInstaller reads the installer's fields from a cluster or a node.
func readInstaller(in inferx.Input) cluster.Installer {
	installer := cluster.Installer{
		Schematic:  inferx.Parse(in.Get("schematic"), parseSchematicID),
		Platform:   inferx.Parse(in.Get("platform"), parsePlatform),
		Repository: inferx.Parse(in.Get("installerImage"), parseRepository),
	}
	if secureBoot, known := in.Get("secureBoot").Bool(); known {
		installer.SecureBoot = &secureBoot
	}
	for _, name := range []string{"schematic", "platform", "secureBoot"} {
		if in.Get(name).IsSet() && in.Get("installerImage").IsSet() {
			in.Get(name).Failf("it chooses an Image Factory installer, but %s names another; remove one of the two", in.Get("installerImage").Path())
		}
	}
	return installer
}

// fingerprint is equal for Specs that ask for the same, however they were spelled.
func fingerprint(spec cluster.Spec) string {
	spec.Nodes = withoutMaintenanceAddresses(spec.Nodes)
	return digestOf(spec)
}

// withoutMaintenanceAddresses drops what matters only to a node that is still
// blank. Such a node has work pending anyway.
func withoutMaintenanceAddresses(nodes map[string]cluster.Node) map[string]cluster.Node {
	nodes = maps.Clone(nodes)
	for name, node := range nodes {
		node.MaintenanceAddress = cluster.Address{}
		nodes[name] = node
	}
	return nodes
}

// digestOf hashes a value that is made of plain data.
func digestOf(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Errorf("encode a %T: %w", value, err))
	}
	return cluster.Digest(string(data))
}
