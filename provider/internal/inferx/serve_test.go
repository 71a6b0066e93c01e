package inferx

import (
	"context"
	"testing"

	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// passedOn keeps the request that a server passes on.
type passedOn struct {
	rpc.ResourceProviderServer
	request *rpc.ConstructRequest
}

func (*passedOn) Configure(context.Context, *rpc.ConfigureRequest) (*rpc.ConfigureResponse, error) {
	return &rpc.ConfigureResponse{}, nil
}

func (p *passedOn) Construct(_ context.Context, req *rpc.ConstructRequest) (*rpc.ConstructResponse, error) {
	p.request = req
	return &rpc.ConstructResponse{}, nil
}

type engineOfAge struct {
	rpc.EngineClient
	refusal error
}

func (e engineOfAge) RequirePulumiVersion(context.Context, *rpc.RequirePulumiVersionRequest, ...grpc.CallOption) (*rpc.RequirePulumiVersionResponse, error) {
	return &rpc.RequirePulumiVersionResponse{}, e.refusal
}

func TestEveryKindOfAliasBecomesAURN(t *testing.T) {
	const stack, wrapper = "urn:pulumi:s::p::pulumi:pulumi:Stack::p-s", "urn:pulumi:s::p::my:x:Site::site"
	for _, test := range []struct {
		parent string
		alias  *rpc.Alias_Spec
		want   string
	}{
		{stack, &rpc.Alias_Spec{Name: "old"}, "urn:pulumi:s::p::t:m:C::old"},
		{wrapper, &rpc.Alias_Spec{Name: "old"}, "urn:pulumi:s::p::my:x:Site$t:m:C::old"},
		{wrapper, &rpc.Alias_Spec{Parent: &rpc.Alias_Spec_NoParent{NoParent: true}}, "urn:pulumi:s::p::t:m:C::new"},
		{wrapper, &rpc.Alias_Spec{Parent: &rpc.Alias_Spec_ParentUrn{ParentUrn: stack}}, "urn:pulumi:s::p::t:m:C::new"},
		{stack, &rpc.Alias_Spec{Parent: &rpc.Alias_Spec_ParentUrn{ParentUrn: wrapper}}, "urn:pulumi:s::p::my:x:Site$t:m:C::new"},
		{"", &rpc.Alias_Spec{Stack: "s0", Project: "p0", Type: "t:m:D"}, "urn:pulumi:s0::p0::t:m:D::new"},
	} {
		inner := &passedOn{}
		_, err := (&server{ResourceProviderServer: inner, engine: engineOfAge{}}).Construct(t.Context(), &rpc.ConstructRequest{
			Stack: "s", Project: "p", Type: "t:m:C", Name: "new", Parent: test.parent, Aliases: []*rpc.Alias{{Alias: &rpc.Alias_Spec_{Spec: test.alias}}},
		})
		require.NoError(t, err)
		require.Equal(t, test.want, inner.request.Aliases[0].GetUrn())
	}
}

func TestACLIThatDropsAliasesIsRefused(t *testing.T) {
	inner := &passedOn{}
	s := &server{ResourceProviderServer: inner, engine: engineOfAge{refusal: status.Error(codes.Unimplemented, "unknown method")}}
	_, err := s.Construct(t.Context(), &rpc.ConstructRequest{})
	require.ErrorContains(t, err, "this needs Pulumi 3.217.0 or later")
	require.Nil(t, inner.request)
}

func TestChildrenGetTheProviderThatMakesThem(t *testing.T) {
	inner := &passedOn{}
	s := &server{ResourceProviderServer: inner, name: "t", engine: engineOfAge{}}
	const urn = "urn:pulumi:s::p::pulumi:providers:t::default_1_2_3"
	_, err := s.Configure(t.Context(), &rpc.ConfigureRequest{Urn: new(urn), Id: new("id")})
	require.NoError(t, err)
	_, err = s.Construct(t.Context(), &rpc.ConstructRequest{})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"t": urn + "::id"}, inner.request.Providers)
}
