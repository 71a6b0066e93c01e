package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/factory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// Schematic is the resource that registers a schematic with the Image Factory.
func Schematic() infer.InferredResource {
	return inferx.Resource[SchematicArgs, SchematicState](inferx.Meta{
		Token: "index:Schematic",
		Description: "Registers system extensions, kernel arguments and an overlay with the Image Factory. The ID is worked out offline, so a preview knows it. " +
			"The factory keeps a schematic for good, and serves it to whoever knows the ID: deleting the resource removes nothing.",
	}, schematicResource{})
}

// SchematicArgs are the inputs of Schematic.
type SchematicArgs struct {
	Extensions      []string `pulumi:"extensions,optional"`
	ExtraKernelArgs []string `pulumi:"extraKernelArgs,optional"`
	Overlay         *Overlay `pulumi:"overlay,optional"`
}

const newSchematicID = " Changing it gives a new ID, to which a `Cluster` upgrades its nodes one at a time."

// Annotate describes the inputs.
func (s *SchematicArgs) Annotate(a infer.Annotator) {
	a.Describe(&s.Extensions, "Official system extensions, such as `siderolabs/iscsi-tools` or just `iscsi-tools`. Their order is part of the ID. Defaults to none."+newSchematicID)
	a.Describe(&s.ExtraKernelArgs, "Kernel arguments, such as `net.ifnames=0`. Defaults to none."+newSchematicID)
	a.Describe(&s.Overlay, "The support for a single-board computer. Defaults to none."+newSchematicID)
}

// Overlay adds the support for a single-board computer to an image.
type Overlay struct {
	Name    string         `pulumi:"name"`
	Image   string         `pulumi:"image"`
	Options map[string]any `pulumi:"options,optional"`
}

// Annotate describes an overlay.
func (o *Overlay) Annotate(a infer.Annotator) {
	a.Describe(&o, "The support for a single-board computer.")
	a.Describe(&o.Name, "The board, such as `rpi_generic`. Required."+newSchematicID)
	a.Describe(&o.Image, "The image that holds the overlay, such as `siderolabs/sbc-raspberrypi`. Required."+newSchematicID)
	a.Describe(&o.Options, "Settings that the overlay defines, such as `configTxtAppend`. Defaults to none."+newSchematicID)
}

// SchematicState are the outputs of Schematic.
type SchematicState struct {
	SchematicID string `pulumi:"schematicId"`
	Factory     string `pulumi:"factory"`
}

// Annotate describes the outputs.
func (s *SchematicState) Annotate(a infer.Annotator) {
	a.Describe(&s.SchematicID, "The schematic's ID, for the `schematic` of a `Cluster`, of a node or of `getImageUrls`.")
	a.Describe(&s.Factory, "The host of the Image Factory that has the schematic.")
}

type (
	schematicRequest  = inferx.Request[SchematicState]
	schematicResponse = inferx.Response[SchematicState]
	schematicResource struct {
		inferx.StateOnly[SchematicState]
	}
)

func readSchematic(in inferx.Input) factory.Schematic {
	var schematic factory.Schematic
	for _, item := range in.Get("extensions").Items() {
		if name := inferx.Parse(item, factory.ParseName); !slices.Contains(schematic.Extensions, name) {
			schematic.Extensions = append(schematic.Extensions, name)
		}
	}
	for _, item := range in.Get("extraKernelArgs").Items() {
		schematic.ExtraKernelArgs = append(schematic.ExtraKernelArgs, inferx.Parse(item, parseLine))
	}
	overlay := in.Get("overlay")
	schematic.Overlay = factory.Overlay{Name: inferx.Parse(overlay.Get("name"), parseLine), Image: inferx.Parse(overlay.Get("image"), factory.ParseName)}
	schematic.Overlay.Options, _ = overlay.Get("options").Plain().(map[string]any)
	return schematic
}

func parseLine(text string) (string, error) {
	line := strings.TrimSpace(text)
	if line == "" || strings.ContainsAny(line, "\r\n") {
		return "", fmt.Errorf("%q is empty or has several lines; give one value", text)
	}
	return line, nil
}

func (schematicResource) Check(_ context.Context, in inferx.Input) { readSchematic(in) }

// Diff also finds a change of factory, since the new one has yet to learn the schematic.
func (schematicResource) Diff(ctx context.Context, req schematicRequest) bool {
	id, _ := readSchematic(req.Inputs).ID()
	return req.State != SchematicState{SchematicID: id, Factory: configOf(ctx).factory.Host}
}

func (r schematicResource) Update(ctx context.Context, req schematicRequest) (schematicResponse, error) {
	return r.Create(ctx, req)
}

func (schematicResource) Create(ctx context.Context, req schematicRequest) (response schematicResponse, err error) {
	config, schematic := configOf(ctx), readSchematic(req.Inputs)
	response.State.Factory = config.factory.Host
	switch {
	case req.Inputs.HasUnknown():
	case req.Preview:
		response.State.SchematicID, err = schematic.ID()
	default:
		response.State.SchematicID, err = factory.Client{URL: config.factory, Dial: config.dial, Pause: time.Second}.Register(ctx, schematic)
	}
	if req.Inputs.HasSecret() {
		// The factory shows the schematic to whoever has its ID.
		response.Secret = []string{"schematicId"}
		if errors.As(err, new(*factory.RefusedError)) {
			err = errors.New("the Image Factory refused the schematic; its reason may quote a secret input, so try without that input to see it")
		}
	}
	return response, err
}
