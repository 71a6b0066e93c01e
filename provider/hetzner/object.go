package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/operation"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// Owned are the inputs of every child that stands for something in the cloud.
type Owned struct {
	Name      string               `pulumi:"name"`
	Owner     string               `pulumi:"owner"`
	OnDestroy *resources.OnDestroy `pulumi:"onDestroy,optional"`
}

// Annotate describes the inputs.
func (o *Owned) Annotate(a infer.Annotator) {
	a.Describe(&o.Name, "Its name in the cloud. Required. Changing it does nothing.")
	a.Describe(&o.Owner, "Stands for the cluster in the labels. Required. Changing it does nothing.")
	a.Describe(&o.OnDestroy, "The cluster's `onDestroy`. Defaults to `reset`. Changing it to `leave` makes a destroy keep this.")
}

// Held are the outputs of every such child.
type Held struct {
	CloudID string `pulumi:"cloudId,optional"`
	Mark    string `pulumi:"mark"`
	Pending bool   `pulumi:"pending,optional"`
}

// Annotate describes the outputs.
func (h *Held) Annotate(a infer.Annotator) {
	a.Describe(&h.CloudID, "Its ID at Hetzner.")
	a.Describe(&h.Mark, "A random value in a label, by which this resource tells what is its own from a successor's. It grants no access.")
	a.Describe(&h.Pending, describePending)
}

const describePending = "True if an update failed or a refresh found drift, so that the next update has work to do."

func (h *Held) held() *Held { return h }

func (h Held) ref(in inferx.Input) cloud.Ref {
	id, _ := parseID(h.CloudID)
	return cloud.Ref{ID: id, Name: in.Get("name").TextOr(""), Owner: in.Get("owner").TextOr(""), Token: h.Mark}
}

// call is a request to such a child, with the way to its object.
type call[S any] struct {
	Inputs, OldInputs inferx.Input
	State             *S
	cloud             *cloud.Client
	ref               *cloud.Ref
}

type holder[S any] interface {
	*S
	held() *Held
}

// object is the lifecycle that they share. Create and Update are the same call,
// which finds the object before it makes one.
type object[S any, P holder[S]] struct {
	noun string
	// wanted gives what the inputs mean, in so far as a change needs an update.
	wanted func(in inferx.Input) any
	// refuse, if set, may object to a create or an update, in its preview too.
	refuse func(ctx context.Context, c call[S]) error
	// preview, if set, clears the outputs that the update may change.
	preview func(ctx context.Context, c call[S])
	ensure  func(ctx context.Context, c call[S]) error
	// read reports whether the object is as wanted, or fails with ErrGone.
	read   func(ctx context.Context, c call[S]) (bool, error)
	remove func(ctx context.Context, c call[S]) error
	// dropped reports whether the object is no longer part of its cluster. Unless
	// it is set and says so, a delete under `onDestroy: leave` keeps the object.
	dropped func(ctx context.Context, c call[S]) (bool, error)
	// tied are the inputs that the component ties to one kind of resource each.
	tied map[string]operation.Target
}

// LosesDependency notes what a targeted destroy has named.
func (o object[S, P]) LosesDependency(ctx context.Context, req inferx.Request[S]) {
	for name, target := range o.tied {
		if req.Inputs.Get(name).IsUnknown() {
			sessionOf(ctx).seen.target(req.OldInputs.Get("name").TextOr(""), target)
		}
	}
}

func (object[S, P]) call(ctx context.Context, req *inferx.Request[S]) call[S] {
	return call[S]{Inputs: req.Inputs, OldInputs: req.OldInputs, State: &req.State, cloud: clientOf(ctx), ref: new(P(&req.State).held().ref(req.Inputs))}
}

// Check has nothing to add: the component has checked these inputs.
func (object[S, P]) Check(context.Context, inferx.Input) {}

func (o object[S, P]) Diff(_ context.Context, req inferx.Request[S]) bool {
	return P(&req.State).held().Pending || o.wanted != nil && resources.DigestOf(o.wanted(req.Inputs)) != resources.DigestOf(o.wanted(req.OldInputs))
}

func (o object[S, P]) Create(ctx context.Context, req inferx.Request[S]) (inferx.Response[S], error) {
	if !req.Preview {
		P(&req.State).held().Mark = resources.NewToken()
	}
	return o.Update(ctx, req)
}

func (o object[S, P]) Update(ctx context.Context, req inferx.Request[S]) (inferx.Response[S], error) {
	c, held := o.call(ctx, &req), P(&req.State).held()
	if o.refuse != nil {
		if err := o.refuse(ctx, c); err != nil {
			return inferx.Response[S]{}, err
		}
	}
	if req.Preview {
		if o.preview != nil {
			o.preview(ctx, c)
		}
		return inferx.Response[S]{State: req.State}, nil
	}
	err := o.ensure(ctx, c)
	if held.Pending = err != nil; c.ref.ID != 0 {
		held.CloudID = strconv.FormatInt(c.ref.ID, 10)
	}
	if errors.Is(err, cloud.ErrPostponed) {
		err = nil
	}
	if held.CloudID != "" || req.OldInputs.Get("name").IsSet() {
		err = inferx.Partial(err)
	}
	return inferx.Response[S]{State: req.State}, err
}

func (o object[S, P]) Read(ctx context.Context, req inferx.Request[S]) (inferx.Response[S], error) {
	c := o.call(ctx, &req)
	same, err := o.read(ctx, c)
	switch {
	case errors.Is(err, cloud.ErrGone):
		inferx.Log(ctx).Warn(fmt.Sprintf("The %s %s no longer exists. `pulumi up` makes a new one.", o.noun, c.ref.Name))
		return inferx.Response[S]{Gone: true}, nil
	case err == nil && !same:
		inferx.Log(ctx).Warn(fmt.Sprintf("The %s %s is not as declared. `pulumi up` puts that right.", o.noun, c.ref.Name))
		P(&req.State).held().Pending = true
	}
	return inferx.Response[S]{State: req.State}, err
}

func (o object[S, P]) Delete(ctx context.Context, req inferx.Request[S]) (err error) {
	c := o.call(ctx, &req)
	// ClusterNodes has refused before, unless state does not hold it.
	if sessionOf(ctx).seen.partlyTargeted(c.ref.Name) {
		return errors.New(operation.NotTargeted(c.ref.Name))
	}
	goes := !leaves(req.Inputs)
	if !goes && o.dropped != nil {
		if goes, err = o.dropped(ctx, c); err != nil && !errors.Is(err, cloud.ErrGone) {
			return err
		}
	}
	if err = cloud.ErrKept; goes {
		err = o.remove(ctx, c)
	}
	if !errors.Is(err, cloud.ErrKept) {
		return err
	}
	if o.noun != "" {
		inferx.Log(ctx).Info(fmt.Sprintf("The %s %s is kept, outside Pulumi.", o.noun, c.ref.Name))
	}
	return nil
}

func leaves(in inferx.Input) bool {
	return resources.ReadChoice(in.Get("onDestroy"), string(cluster.Reset), string(cluster.Leave)) == string(cluster.Leave)
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || id < 1 {
		return 0, fmt.Errorf("%q is not an ID; give the number that the Hetzner Console shows", text)
	}
	return id, nil
}

func readID(in inferx.Input) int64 { return inferx.Parse(in, parseID) }

func readTexts(in inferx.Input) []string {
	var texts []string
	for _, item := range in.Items() {
		texts = append(texts, item.TextOr(""))
	}
	return texts
}

func isPrivate(access inferx.Input) bool {
	return cmp.Or(resources.ReadChoice(access, "public", "private"), "public") == "private"
}

// handed words the description of an input that the component fills in.
func handed(what, change string) string { return what + ". Required. Changing it " + change + "." }
