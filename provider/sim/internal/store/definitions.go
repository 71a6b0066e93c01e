package store

import (
	"context"
	"errors"
	"sync"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/cosi-project/runtime/pkg/state/registry"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/etcd"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"
	talostime "github.com/siderolabs/talos/pkg/machinery/resources/time"
	"github.com/siderolabs/talos/pkg/machinery/resources/v1alpha1"
)

var namespaces = []string{
	cluster.NamespaceName, config.NamespaceName, etcd.NamespaceName, hardware.NamespaceName, k8s.NamespaceName,
	k8s.ControlPlaneNamespaceName, network.NamespaceName, runtime.NamespaceName, secrets.NamespaceName,
}

var kinds = []meta.ResourceWithRD{
	&block.Disk{}, &block.SystemDisk{}, &block.VolumeStatus{},
	&cluster.Identity{}, &cluster.Info{}, &cluster.Member{},
	&config.MachineConfig{}, &config.MachineType{},
	&etcd.Member{},
	&hardware.SystemInformation{},
	&k8s.APIServerConfig{}, &k8s.BootstrapManifestsConfig{}, &k8s.ControllerManagerConfig{}, &k8s.KubeletSpec{},
	&k8s.Manifest{}, &k8s.Nodename{}, &k8s.NodeStatus{}, &k8s.SchedulerConfig{}, &k8s.StaticPod{}, &k8s.StaticPodStatus{},
	&k8s.ExtraManifestsConfig{}, &k8s.ManifestStatus{},
	&network.AddressStatus{}, &network.HardwareAddr{}, &network.HostnameStatus{}, &network.LinkStatus{}, &network.NodeAddress{},
	&runtime.Diagnostic{}, &runtime.ExtensionStatus{}, &runtime.MachineStatus{}, &runtime.PlatformMetadata{},
	&runtime.SecurityState{}, &runtime.Version{},
	&secrets.API{}, &secrets.EtcdRoot{}, &secrets.KubernetesRoot{}, &secrets.OSRoot{},
	&talostime.Status{},
	&v1alpha1.Service{},
}

// definitions is the meta namespace, which never changes, so all stores share it.
var definitions = sync.OnceValue(func() state.CoreState {
	ctx := context.Background()
	core := inmem.Build(meta.NamespaceName)
	namespaceRegistry := registry.NewNamespaceRegistry(state.WrapCore(core))
	kindRegistry := registry.NewResourceRegistry(state.WrapCore(core))

	err := errors.Join(namespaceRegistry.RegisterDefault(ctx), kindRegistry.RegisterDefault(ctx))
	for _, namespace := range namespaces {
		err = errors.Join(err, namespaceRegistry.Register(ctx, namespace, ""))
	}
	for _, kind := range kinds {
		err = errors.Join(err, kindRegistry.Register(ctx, kind))
	}
	if err != nil {
		panic(err) // the lists above are wrong
	}
	return core
})
