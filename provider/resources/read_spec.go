package resources

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// readSpec is the one place where a cluster's inputs become a Spec. What is
// unknown or faulty is left zero, so the Spec is complete only if nothing is.
func readSpec(in inferx.Input, factoryHost string) cluster.Spec {
	spec := readSettings(in, factoryHost)
	nodes := in.Get("nodes")
	spec.Nodes = readNodes(nodes)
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

func readRollout(in inferx.Input) cluster.Rollout {
	rollout := cluster.DefaultRollout()
	if count, known := in.Get("maxUnavailableWorkers").Int(); known && count < 1 {
		in.Get("maxUnavailableWorkers").Failf("with %d no worker could ever be updated; give 1 or more", count)
	} else if known {
		rollout.MaxUnavailableWorkers = count
	}
	if allowed, known := in.Get("allowReboot").Bool(); known {
		rollout.AllowReboot = allowed
	}
	rollout.ProceedOnDrainTimeout = readEnum[OnDrainTimeout](in.Get("onDrainTimeout")) == proceedOnDrainTimeout
	return rollout
}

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
