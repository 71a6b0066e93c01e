package hetzner

import (
	"context"
	"errors"
	"strconv"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const assignmentToken = "hetzner:FloatingIpAssignment"

func floatingIPAssignment() infer.InferredResource {
	return inferx.Resource[AssignmentArgs, AssignmentState](inferx.Meta{
		Token:       assignmentToken,
		Description: child + "Routes a floating IP to its server once that has joined, so that a roll which fails leaves the address where it was.",
	}, assignmentResource{})
}

// AssignmentArgs are the inputs of FloatingIpAssignment.
type AssignmentArgs struct {
	FloatingIPID string `pulumi:"floatingIpId"`
	ServerID     string `pulumi:"serverId"`
}

// Annotate describes the inputs.
func (r *AssignmentArgs) Annotate(a infer.Annotator) {
	a.Describe(&r.FloatingIPID, handed("The floating IP's ID", "assigns the other address"))
	a.Describe(&r.ServerID, handed("The server's ID", "moves the address"))
}

// AssignmentState are the outputs of FloatingIpAssignment.
type AssignmentState struct {
	Holder string `pulumi:"holder"`
}

// Annotate describes the outputs.
func (r *AssignmentState) Annotate(a infer.Annotator) {
	a.Describe(&r.Holder, "The ID of the server that had the address at the last update or refresh, or 0.")
}

type (
	assignmentRequest  = inferx.Request[AssignmentState]
	assignmentResponse = inferx.Response[AssignmentState]
	assignmentResource struct {
		inferx.StateOnly[AssignmentState]
	}
)

func (assignmentResource) Check(context.Context, inferx.Input) {}

func (assignmentResource) Diff(_ context.Context, req assignmentRequest) bool {
	return req.State.Holder != req.Inputs.Get("serverId").TextOr("") || readID(req.Inputs.Get("floatingIpId")) != readID(req.OldInputs.Get("floatingIpId"))
}

func (r assignmentResource) Create(ctx context.Context, req assignmentRequest) (assignmentResponse, error) {
	return r.Update(ctx, req)
}

func (assignmentResource) Update(ctx context.Context, req assignmentRequest) (response assignmentResponse, err error) {
	server := req.Inputs.Get("serverId")
	if response.State.Holder = server.TextOr(""); !req.Preview {
		err = clientOf(ctx).AssignFloatingIP(ctx, assignedIP(req), readID(server))
	}
	return response, err
}

func (assignmentResource) Read(ctx context.Context, req assignmentRequest) (assignmentResponse, error) {
	holder, err := clientOf(ctx).ReadFloatingIP(ctx, assignedIP(req))
	if errors.Is(err, cloud.ErrGone) {
		return assignmentResponse{Gone: true}, nil
	}
	return assignmentResponse{State: AssignmentState{Holder: strconv.FormatInt(holder, 10)}}, err
}

func assignedIP(req assignmentRequest) cloud.Ref {
	return cloud.Ref{ID: readID(req.Inputs.Get("floatingIpId")), Name: req.Name}
}
