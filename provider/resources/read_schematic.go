package resources

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/factory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

func readSchematic(in inferx.Input) factory.Schematic {
	if in.Get("schematicYaml").IsSet() {
		return readSchematicFile(in)
	}
	var schematic factory.Schematic
	c := &schematic.Customization
	for _, item := range in.Get("extensions").Items() {
		if name := inferx.Parse(item, factory.ParseName); !slices.Contains(c.SystemExtensions.Official, name) {
			c.SystemExtensions.Official = append(c.SystemExtensions.Official, name)
		}
	}
	for _, item := range in.Get("extraKernelArgs").Items() {
		c.ExtraKernelArgs = append(c.ExtraKernelArgs, inferx.Parse(item, parseLine))
	}
	for _, item := range in.Get("meta").Items() {
		key, _ := item.Get("key").Int()
		if key < 0 || key > math.MaxUint8 {
			item.Get("key").Failf("give a number from 0 to %d", math.MaxUint8)
		}
		c.Meta = append(c.Meta, factory.MetaValue{Key: uint8(key), Value: item.Get("value").TextOr("")})
	}
	c.Bootloader = inferx.Parse(in.Get("bootloader"), factory.ParseBootloader)
	c.SecureBoot.EnrollKeys = inferx.Parse(in.Get("secureboot").Get("enrollKeys"), factory.ParseEnrollKeys)
	c.SecureBoot.IncludeWellKnownCertificates, _ = in.Get("secureboot").Get("includeWellKnownCertificates").Bool()

	overlay := in.Get("overlay")
	schematic.Overlay = factory.Overlay{Name: inferx.Parse(overlay.Get("name"), parseLine), Image: inferx.Parse(overlay.Get("image"), factory.ParseName)}
	schematic.Overlay.Options, _ = overlay.Get("options").Plain().(map[string]any)
	return schematic
}

func readSchematicFile(in inferx.Input) factory.Schematic {
	for name, other := range in.Entries() {
		if name != "schematicYaml" && other.IsSet() {
			other.Failf("schematicYaml is the whole schematic; move this into that text, or give everything as inputs")
		}
	}
	file := in.Get("schematicYaml")
	text, known := file.Text()
	if !known {
		return factory.Schematic{}
	}
	schematic, err := factory.ParseSchematic(text, file.HasSecret())
	for _, fault := range render.Faults(err) {
		file.Failf("%s", fault.Message)
	}
	return schematic
}

func parseLine(text string) (string, error) {
	line := strings.TrimSpace(text)
	if line == "" || strings.ContainsAny(line, "\r\n") {
		return "", fmt.Errorf("%q is empty or has several lines; give one value", text)
	}
	return line, nil
}
