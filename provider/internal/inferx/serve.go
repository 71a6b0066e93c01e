package inferx

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	p "github.com/pulumi/pulumi-go-provider"
	middleware "github.com/pulumi/pulumi-go-provider/middleware/context"
	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/status"
)

// oldestCLI is the first that sends a component's aliases. With an older one, a
// rename would delete the cluster and build another.
const oldestCLI = "3.217.0"

// Serve runs a provider as a plugin, until Pulumi ends it.
func Serve(ctx context.Context, name, version string, served p.Provider) error {
	return provider.MainContext(ctx, name, func(host *provider.HostClient) (rpc.ResourceProviderServer, error) {
		engine := host.EngineConn()
		display := &table{drawn: drawsTable, send: func(urn resource.URN, message string) {
			// A status that is lost costs nothing: the next replaces it.
			_ = host.LogStatus(context.WithoutCancel(ctx), diag.Info, urn, message)
		}}
		inner, err := p.RawServer(name, version, middleware.Wrap(served, func(ctx context.Context) context.Context {
			return context.WithValue(context.WithValue(ctx, runKey{}, engine.Target()), tableKey{}, display)
		}))(host)
		return &server{ResourceProviderServer: inner, name: name, engine: rpc.NewEngineClient(engine)}, err
	})
}

type runKey struct{}

// Run stands for the present run of the Pulumi CLI. It is the same in every
// provider process of that run, and empty where there is no CLI.
func Run(ctx context.Context) string {
	address, _ := ctx.Value(runKey{}).(string)
	return address
}

// server sees the parts of a request that pulumi-go-provider drops.
type server struct {
	rpc.ResourceProviderServer
	name   string
	engine rpc.EngineClient
	// self is the reference of the provider resource that this process serves.
	self atomic.Pointer[string]
}

func (s *server) Configure(ctx context.Context, req *rpc.ConfigureRequest) (*rpc.ConfigureResponse, error) {
	if req.GetUrn() != "" {
		s.self.Store(new(req.GetUrn() + "::" + cmp.Or(req.GetId(), plugin.UnknownStringValue)))
	}
	return s.ResourceProviderServer.Configure(ctx, req)
}

func (s *server) Construct(ctx context.Context, req *rpc.ConstructRequest) (*rpc.ConstructResponse, error) {
	if _, err := s.engine.RequirePulumiVersion(ctx, &rpc.RequirePulumiVersionRequest{PulumiVersionRange: ">=" + oldestCLI}); err != nil {
		return nil, fmt.Errorf("this needs Pulumi %s or later, since an older CLI drops the aliases of a renamed cluster; upgrade the CLI (%s)", oldestCLI, status.Convert(err).Message())
	}
	for i, alias := range req.Aliases {
		req.Aliases[i] = &rpc.Alias{Alias: &rpc.Alias_Urn{Urn: string(aliasURN(req, alias))}}
	}
	// Children would get the newest plugin that is installed. This way they get
	// this one, and this very process, which sees how each of them fares.
	if self := s.self.Load(); self != nil {
		if req.Providers == nil {
			req.Providers = map[string]string{}
		}
		req.Providers[s.name] = *self
	}
	return s.ResourceProviderServer.Construct(ctx, req)
}

// aliasURN spells an alias out as the engine would. pulumi-go-provider passes on
// only URNs: https://github.com/pulumi/pulumi-go-provider/issues/572
func aliasURN(req *rpc.ConstructRequest, alias *rpc.Alias) resource.URN {
	spec := alias.GetSpec()
	if spec == nil {
		return resource.URN(alias.GetUrn())
	}
	parent := resource.URN(cmp.Or(spec.GetParentUrn(), req.GetParent()))
	if spec.GetNoParent() || parent != "" && parent.QualifiedType() == resource.RootStackType {
		parent = ""
	}
	return resource.CreateURN(cmp.Or(spec.GetName(), req.GetName()), cmp.Or(spec.GetType(), req.GetType()), parent,
		cmp.Or(spec.GetProject(), req.GetProject()), cmp.Or(spec.GetStack(), req.GetStack()))
}
