package resources

import (
	"context"
	"errors"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/factory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// Schematic is the resource that registers a schematic with the Image Factory.
func Schematic() infer.InferredResource {
	return inferx.Resource[SchematicArgs, SchematicState](inferx.Meta{
		Token: "index:Schematic",
		Description: "Registers a schematic with the Image Factory: system extensions, kernel arguments and the like, as inputs or as the text of a `schematic.yaml`. The ID is worked out offline, so a preview knows it. " +
			"The factory keeps a schematic for good, and serves it to whoever knows the ID: deleting the resource removes nothing.",
	}, schematicResource{})
}

// SchematicArgs are the inputs of Schematic.
type SchematicArgs struct {
	Extensions      []string `pulumi:"extensions,optional"`
	ExtraKernelArgs []string `pulumi:"extraKernelArgs,optional"`
	Overlay         *Overlay `pulumi:"overlay,optional"`

	Bootloader    *string              `pulumi:"bootloader,optional"`
	SecureBoot    *SchematicSecureBoot `pulumi:"secureboot,optional"`
	Meta          []MetaValue          `pulumi:"meta,optional"`
	SchematicYAML *string              `pulumi:"schematicYaml,optional"`
}

const newSchematicID = " Changing it gives a new ID, to which a `Cluster` upgrades its nodes one at a time."

// Annotate describes the inputs.
func (s *SchematicArgs) Annotate(a infer.Annotator) {
	a.Describe(&s.Extensions, "Official system extensions, such as `siderolabs/iscsi-tools` or just `iscsi-tools`. Their order is part of the ID. Defaults to none."+newSchematicID)
	a.Describe(&s.ExtraKernelArgs, "Kernel arguments, such as `net.ifnames=0`. Defaults to none."+newSchematicID)
	a.Describe(&s.Overlay, "The support for a single-board computer. Defaults to none."+newSchematicID)
	a.Describe(&s.Bootloader, "The bootloader of the boot media: `sd-boot`, `grub` or `dual-boot`. Defaults to Talos's choice for the platform."+newSchematicID)
	a.Describe(&s.SecureBoot, "How the SecureBoot images enroll their keys. It does not turn SecureBoot on: `secureBoot` of a `Cluster` or of `getImageUrls` does. Defaults to the factory's settings."+newSchematicID)
	a.Describe(&s.Meta, "The first entries of the META partition. Their order is part of the ID. Defaults to none."+newSchematicID)
	a.Describe(&s.SchematicYAML, "The text of a `schematic.yaml`, in place of all other inputs. The ID is the one that the Image Factory gives that file. Defaults to none. "+
		"Changing it, in more than comments and layout, gives a new ID, to which a `Cluster` upgrades its nodes one at a time.")
}

// SchematicSecureBoot shapes the SecureBoot images.
type SchematicSecureBoot struct {
	EnrollKeys                   *string `pulumi:"enrollKeys,optional"`
	IncludeWellKnownCertificates *bool   `pulumi:"includeWellKnownCertificates,optional"`
}

// Annotate describes the settings.
func (s *SchematicSecureBoot) Annotate(a infer.Annotator) {
	a.Describe(&s, "How a schematic's SecureBoot images enroll their keys.")
	a.Describe(&s.EnrollKeys, "When the first boot enrolls the keys: `off`, `manual`, `if-safe` or `force`. Defaults to `if-safe`, which does so only in a virtual machine."+newSchematicID)
	a.Describe(&s.IncludeWellKnownCertificates, "Enroll the well-known UEFI certificates too, which some firmware and option ROMs need. Defaults to false."+newSchematicID)
}

// MetaValue is an entry of the META partition.
type MetaValue struct {
	Key   int    `pulumi:"key"`
	Value string `pulumi:"value"`
}

// Annotate describes an entry.
func (m *MetaValue) Annotate(a infer.Annotator) {
	a.Describe(&m, "An entry of Talos's META partition.")
	a.Describe(&m.Key, "Its number, from 0 to 255, such as 10 for the network settings of `metal`. Required."+newSchematicID)
	a.Describe(&m.Value, "Its text. Required."+newSchematicID)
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
