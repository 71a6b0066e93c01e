package hetzner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

const anchorToken = "hetzner:Anchor"

func anchor() infer.InferredResource {
	return inferx.Resource[AnchorArgs, AnchorState](inferx.Meta{
		Token: anchorToken,
		Description: child + "It pins the cluster's names, and asks Hetzner whether what is declared can be had before anything bills. " +
			"In the cloud it is an SSH key that nobody holds. Deleting it deletes what a killed create left, and nothing while the cluster has servers.",
	}, anchorResource{})
}

// AnchorArgs are the inputs of Anchor.
type AnchorArgs struct {
	Owned
	Location   string           `pulumi:"location"`
	Offers     []string         `pulumi:"offers"`
	Network    *NetworkSettings `pulumi:"network,optional"`
	FirewallID *string          `pulumi:"firewallId,optional"`
	SnapshotID *string          `pulumi:"snapshotId,optional"`

	SecretsYAML *string          `pulumi:"secretsYaml,optional" provider:"secret"`
	Access      *string          `pulumi:"access,optional"`
	Adopt       *resources.Adopt `pulumi:"adopt,optional"`
	Restores    *bool            `pulumi:"restores,optional"`

	Pools *string `pulumi:"pools,optional"`
}

const describeOffers = "Each server type that the pools use, with a location, as in `cx23@fsn1`"

// Annotate describes the inputs.
func (r *AnchorArgs) Annotate(a infer.Annotator) {
	a.Describe(&r.Location, describeLocation)
	a.Describe(&r.Offers, handed(describeOffers, "checks that the added ones can be ordered"))
	a.Describe(&r.Pools, "The pools that have a `count`, in the provider's own format. Defaults to none. Changing it chooses their servers anew, and checks that each resize can be done.")
	a.Describe(&r.Network, "The cluster's `network`. Defaults to a new one. It is write-once: changing it is an error.")
	a.Describe(&r.FirewallID, "The ID of the user's firewall. Defaults to none. Changing it checks that it exists.")
	a.Describe(&r.SnapshotID, describeSnapshot)
	const atCreation = " Changing it does nothing."
	a.Describe(&r.SecretsYAML, "The cluster's secrets, by which a create tells its own cluster from a namesake. They never go to Hetzner. Defaults to none."+atCreation)
	a.Describe(&r.Access, "The cluster's `access`. Defaults to `public`."+atCreation)
	a.Describe(&r.Adopt, "The cluster's `adopt`, which lets a create take over the cluster that has its secrets. Defaults to `never`."+atCreation)
	a.Describe(&r.Restores, "Whether the cluster has a `restore`, which lets a create share its secrets with another. Defaults to false."+atCreation)
}

// AnchorState are the outputs of Anchor.
type AnchorState struct {
	Held
	Name  string `pulumi:"name"`
	Owner string `pulumi:"owner"`

	Roster string `pulumi:"roster,optional"`
}

// Annotate describes the outputs.
func (r *AnchorState) Annotate(a infer.Annotator) {
	a.Describe(&r.Name, "The first `name`, which begins every name in the cloud. It stays when the stack or the component is renamed.")
	a.Describe(&r.Owner, "The first `owner`.")
	a.Describe(&r.Roster, "Which server has each number of each pool, in the provider's own format. By it a resized server keeps its name.")
}

func (r AnchorState) pinnedRef() cloud.Ref {
	id, _ := parseID(r.CloudID)
	return cloud.Ref{ID: id, Name: r.Name, Owner: r.Owner, Token: r.Mark}
}

type (
	anchorRequest  = inferx.Request[AnchorState]
	anchorResponse = inferx.Response[AnchorState]
	anchorResource struct{}
)

func (anchorResource) Check(context.Context, inferx.Input) {}

func (anchorResource) Diff(_ context.Context, req anchorRequest) bool {
	meaning := func(in inferx.Input) string {
		return resources.DigestOf([]any{in.Get("location").Plain(), readOffers(in), readNetwork(in.Get("network")), readID(in.Get("firewallId")), readID(in.Get("snapshotId"))})
	}
	return req.State.CloudID == "" || meaning(req.Inputs) != meaning(req.OldInputs) || rosterIsDue(req)
}

func (r anchorResource) Create(ctx context.Context, req anchorRequest) (anchorResponse, error) {
	req.State.Name, req.State.Owner = req.Inputs.Get("name").TextOr(""), req.Inputs.Get("owner").TextOr("")
	if !req.Preview {
		req.State.Mark = resources.NewToken()
		ref, err := claim(ctx, clientOf(ctx), req.Inputs, req.State.pinnedRef())
		if err != nil {
			return anchorResponse{}, err
		}
		if req.State.Name, req.State.Owner = ref.Name, ref.Owner; ref.ID != 0 {
			req.State.CloudID = strconv.FormatInt(ref.ID, 10)
		}
	} else if clientOf(ctx).Token == "" {
		inferx.Log(ctx).Warn("There is no Hetzner Cloud API token, and `pulumi up` needs one: set HCLOUD_TOKEN or hcloudToken.")
	}
	return r.Update(ctx, req)
}

func (anchorResource) Update(ctx context.Context, req anchorRequest) (anchorResponse, error) {
	state, network := req.State, req.Inputs.Get("network")
	if before, after := readNetwork(req.OldInputs.Get("network")), readNetwork(network); req.OldInputs.Get("name").IsSet() && !network.HasUnknown() && before != after {
		return anchorResponse{}, errors.New("network: it cannot change, since etcd and the kubelets are bound to their addresses in it. Set it back, or destroy the cluster first")
	}
	var err error
	if state.Roster, err = nextRoster(ctx, req); err != nil || req.Preview {
		return rosterResponse(req, state), err
	}
	client := clientOf(ctx)
	if err := preflight(ctx, client, req); err != nil {
		return anchorResponse{}, err
	}
	ref := state.pinnedRef()
	// Only claim gives a new resource an ID.
	if adopts := !req.OldInputs.Get("name").IsSet() && ref.ID != 0; adopts {
		if err := client.BeginAdoption(ctx, ref.Owner); err != nil {
			return anchorResponse{}, err
		}
	}
	err = client.EnsureAnchor(ctx, &ref, secretsDigest(req.Inputs))
	if ref.ID == 0 {
		return anchorResponse{}, err
	}
	state.CloudID = strconv.FormatInt(ref.ID, 10)
	return rosterResponse(req, state), inferx.Partial(err)
}

// preflight spares the offers that were declared before: servers of a type that
// has since been retired go on running.
func preflight(ctx context.Context, client *cloud.Client, req anchorRequest) error {
	in, home := req.Inputs, req.Inputs.Get("location").TextOr("")
	offers, former := readOffers(in), readOffers(req.OldInputs)
	added := slices.DeleteFunc(slices.Clone(offers), func(offer cloud.Offer) bool { return slices.Contains(former, offer) })
	if err := client.CheckOffers(ctx, home, added); err != nil {
		return err
	}
	var errs []error
	if id := readNetwork(in.Get("network")).ID; id != 0 {
		_, err := client.Subnets(ctx, id, home)
		errs = append(errs, err)
	}
	if id := readID(in.Get("firewallId")); id != 0 {
		errs = append(errs, client.CheckFirewall(ctx, id))
	}
	if id := readID(in.Get("snapshotId")); id != 0 {
		errs = append(errs, client.CheckSnapshot(ctx, id, offers))
	}
	return errors.Join(errs...)
}

// Read keeps the resource even if its key is gone, since it holds the pins.
func (anchorResource) Read(ctx context.Context, req anchorRequest) (anchorResponse, error) {
	err := clientOf(ctx).ReadAnchor(ctx, req.State.pinnedRef())
	if errors.Is(err, cloud.ErrGone) {
		inferx.Log(ctx).Warn(fmt.Sprintf("The SSH key %s no longer exists. `pulumi up` makes a new one.", req.State.Name))
		req.State.CloudID, err = "", nil
	}
	if err == nil {
		req.State.Roster, err = refreshRoster(ctx, req.State)
	}
	return rosterResponse(req, req.State), err
}

func (anchorResource) Delete(ctx context.Context, req anchorRequest) error {
	abandoned, err := clientOf(ctx).AbandonAdoption(ctx, req.State.pinnedRef())
	if abandoned && err == nil {
		inferx.Log(ctx).Warn("The cluster " + req.State.Name + " is kept, since its adoption never finished.")
	}
	if abandoned || err != nil || leaves(req.Inputs) {
		return err
	}
	err = clientOf(ctx).DeleteAnchor(ctx, req.State.pinnedRef())
	if errors.Is(err, cloud.ErrKept) {
		inferx.Log(ctx).Warn(fmt.Sprintf("The cluster %s still has servers, which this state did not hold. They are kept, and still bill.", req.State.Name))
		return nil
	}
	return err
}

func readOffers(in inferx.Input) []cloud.Offer {
	var offers []cloud.Offer
	for _, text := range readTexts(in.Get("offers")) {
		serverType, location, _ := strings.Cut(text, "@")
		offers = append(offers, cloud.Offer{ServerType: serverType, Location: location})
	}
	return offers
}
