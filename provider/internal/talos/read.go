package talos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	configapi "github.com/siderolabs/talos/pkg/machinery/api/resource/config"
	talosclient "github.com/siderolabs/talos/pkg/machinery/client"
	clusterres "github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/safely"
)

// Inspector reads the facts of a machine config.
type Inspector func(data []byte) (*cluster.Config, error)

// Read takes one look at the machine. last is an earlier look or nil; what
// cannot have changed since is not read again.
func (c *Client) Read(ctx context.Context, last *cluster.Machine, inspect Inspector) (*cluster.Machine, error) {
	seen := &cluster.Machine{Address: c.address, Presence: c.server.presence, Certificate: c.server.certificate, Issuer: c.server.issuer}
	if last == nil {
		last = &cluster.Machine{}
	}
	var err error
	if seen.Presence == cluster.Blank {
		seen.Hardware, err = c.hardware(ctx)
		return seen, err
	}

	group, together := safely.WithContext(ctx)
	group.Go(func() error { return c.readBoot(together, seen, last) })
	group.Go(func() error {
		if err := c.readNodeName(together, seen); err != nil || c.healthOnly {
			return err
		}
		return c.readHost(together, seen)
	})
	group.Go(func() error { return c.readConfigs(together, seen, last.Config, inspect) })
	group.Go(func() (err error) { seen.Services, err = c.services(together); return err })
	// Diagnostics are rare, and come half a minute after their cause.
	if last.BootID == "" || last.Stage != "running" || len(last.Diagnostics) > 0 {
		group.Go(func() error { seen.Diagnostics = c.diagnostics(together); return nil })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	quote := c.quoterFor(seen.Config)
	c.explainTrouble(ctx, seen, last, quote)
	if seen.Config != nil && seen.Config.Role == cluster.ControlPlane {
		group, together := safely.WithContext(ctx)
		group.Go(func() (err error) { seen.StaticPods, err = c.staticPods(together, seen, quote); return err })
		if c.healthOnly {
			// By these an etcd learner is matched to its machine.
			group.Go(func() error { return c.readHost(together, seen) })
		}
		seen.Etcd = c.etcd(together, seen.Services)
		err = group.Wait()
	}
	return seen, err
}

func (c *Client) readBoot(ctx context.Context, seen, last *cluster.Machine) (err error) {
	if seen.ID, err = c.machineID(ctx); err != nil {
		return err
	}
	if err := get(ctx, c, runtime.MachineStatusID, func(r *runtime.MachineStatus) { seen.Stage = r.TypedSpec().Stage.String() }); err != nil {
		return err
	}
	file, err := c.Open(ctx, "/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	defer file.Close()
	bootID, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	// The stream of a call that was cancelled on the way ends as if all were
	// well, and an empty ID would pass for a new boot.
	if seen.BootID = strings.TrimSpace(string(bootID)); seen.BootID == "" {
		return cmp.Or(ctx.Err(), errors.New("the read of its boot ID was cut short"))
	}
	// Disks and extensions are still being discovered early in a boot.
	if seen.BootID == last.BootID && last.Stage == "running" {
		seen.Hardware = last.Hardware
		return nil
	}
	seen.Hardware, err = c.hardware(ctx)
	return err
}

func (c *Client) machineID(ctx context.Context) (id string, err error) {
	err = get(ctx, c, clusterres.LocalIdentity, func(r *clusterres.Identity) { id = r.TypedSpec().NodeID })
	return id, err
}

func (c *Client) readNodeName(ctx context.Context, seen *cluster.Machine) error {
	return get(ctx, c, k8s.NodenameID, func(r *k8s.Nodename) { seen.NodeName = r.TypedSpec().Nodename })
}

func (c *Client) readHost(ctx context.Context, seen *cluster.Machine) error {
	if err := get(ctx, c, network.HostnameID, func(r *network.HostnameStatus) { seen.Hostname = r.TypedSpec().Hostname }); err != nil {
		return err
	}
	return get(ctx, c, network.NodeAddressCurrentID, func(r *network.NodeAddress) {
		for _, prefix := range r.TypedSpec().Addresses {
			seen.IPs = append(seen.IPs, prefix.Addr().String())
		}
	})
}

// Configs reads the active config, which is nil if there is none, and the hash
// of the one for the next boot, if that is another.
func (c *Client) Configs(ctx context.Context, inspect Inspector) (active *cluster.Config, stagedHash string, err error) {
	var seen cluster.Machine
	err = c.readConfigs(ctx, &seen, nil, inspect)
	return seen.Config, seen.StagedHash, err
}

func (c *Client) readConfigs(ctx context.Context, seen *cluster.Machine, last *cluster.Config, inspect Inspector) error {
	active, err := c.config(ctx, config.ActiveID)
	if err != nil || active == nil {
		return err
	}
	if last != nil && string(last.Data) == string(active) {
		seen.Config = last
	} else if seen.Config, err = inspect(active); err != nil {
		return fmt.Errorf("read its config: %w", err)
	}
	// The persistent config is absent after a boot, when it equals the active one.
	persistent, err := c.config(ctx, config.PersistentID)
	if err != nil || persistent == nil || string(persistent) == string(active) {
		return err
	}
	staged, err := inspect(persistent)
	if err != nil {
		return fmt.Errorf("read its staged config: %w", err)
	}
	if staged.Hash != seen.Config.Hash {
		seen.StagedHash, seen.Staged = staged.Hash, staged
	}
	return nil
}

// config reads a machine config as bytes, or nil if there is none. The typed
// resource would parse it, and fail on the documents of a newer Talos.
func (c *Client) config(ctx context.Context, id string) ([]byte, error) {
	reply, err := c.state.Get(ctx, &cosiapi.GetRequest{
		Namespace: config.NamespaceName, Type: config.MachineConfigType, Id: id, Options: &cosiapi.GetOptions{},
	})
	if status.Code(err) == codes.NotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var spec configapi.MachineConfigSpec
	if err := proto.Unmarshal(reply.GetResource().GetSpec().GetProtoSpec(), &spec); err != nil {
		return nil, fmt.Errorf("decode its config: %w", err)
	}
	return spec.GetYamlMarshalled(), nil
}

func (c *Client) services(ctx context.Context) (map[string]cluster.Service, error) {
	reply, err := c.machine.ServiceList(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	services := map[string]cluster.Service{}
	for _, message := range reply.GetMessages() {
		for _, info := range message.GetServices() {
			services[info.GetId()] = service(info)
		}
	}
	return services, nil
}

// Open streams a file of the machine.
func (c *Client) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	stream, err := c.machine.Read(ctx, &machine.ReadRequest{Path: path})
	if err != nil {
		return nil, err
	}
	return talosclient.ReadStream(stream)
}

// get hands one resource to use, if it exists.
func get[T meta.ResourceWithRD](ctx context.Context, c *Client, id resource.ID, use func(T)) error {
	found, err := safe.StateGetByID[T](ctx, c.cosi, id)
	if state.IsNotFoundError(err) {
		return nil
	}
	if err == nil {
		use(found)
	}
	return err
}

// each hands every resource of a type to use.
func each[T meta.ResourceWithRD](ctx context.Context, c *Client, use func(T)) error {
	found, err := safe.StateListAll[T](ctx, c.cosi)
	if err == nil {
		found.ForEach(use)
	}
	return err
}
