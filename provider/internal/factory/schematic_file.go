package factory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/imager/imageropts"

	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// ParseSchematic reads a schematic.yaml. No name is respelt and no repeat dropped,
// so that the ID is the one that the factory gives the file. Its error is one for render.Faults.
func ParseSchematic(text string, secret bool) (Schematic, error) {
	var s Schematic
	if err := render.DecodeFile(text, "a schematic", secret, &s); err != nil {
		return Schematic{}, err
	}
	// The factory registers most of these, and fails only when a node asks for the image.
	var errs []error
	check := func(field, value string, parse func(string) (string, error)) string {
		parsed, err := parse(value)
		if err != nil {
			message := err.Error()
			if secret {
				message = strings.ReplaceAll(message, fmt.Sprintf("%q", value), "[secret]")
			}
			errs = append(errs, errors.New(field+": "+message))
		}
		return parsed
	}
	c := &s.Customization
	for i, name := range c.SystemExtensions.Official {
		check(fmt.Sprintf("customization.systemExtensions.officialExtensions[%d]", i), name, parseExactName)
	}
	if c.Bootloader != "" {
		c.Bootloader = check("customization.bootloader", c.Bootloader, ParseBootloader)
	}
	if c.SecureBoot.EnrollKeys != "" {
		check("customization.secureboot.enrollKeys", c.SecureBoot.EnrollKeys, ParseEnrollKeys)
	}
	if (s.Overlay.Name == "") != (s.Overlay.Image == "") || s.Overlay.Name == "" && len(s.Overlay.Options) > 0 {
		errs = append(errs, errors.New("overlay: give both its name and its image"))
	}
	return s, errors.Join(errs...)
}

// parseExactName refuses the spellings that ParseName would correct, but for a bare name.
func parseExactName(text string) (string, error) {
	name, err := ParseName(text)
	if err == nil && name != text && name != "siderolabs/"+text {
		return "", fmt.Errorf("%q is not spelt as in the Image Factory's catalog; use lower case, with no registry and no spaces", text)
	}
	return name, err
}

// ParseBootloader gives a bootloader as the factory stores it, which for none is not at all.
func ParseBootloader(text string) (string, error) {
	kind, err := imageropts.BootloaderKindString(strings.TrimSpace(text))
	if err != nil {
		return "", fmt.Errorf("%q is not a bootloader; use sd-boot, grub or dual-boot, or leave it out", text)
	}
	if kind == imageropts.BootLoaderKindNone {
		return "", nil
	}
	return kind.String(), nil
}

// ParseEnrollKeys reads when systemd-boot enrolls the SecureBoot keys.
func ParseEnrollKeys(text string) (string, error) {
	if !slices.Contains([]string{"off", "manual", "if-safe", "force"}, text) {
		return "", fmt.Errorf(`%q is not a way to enroll keys; use "off", "manual", "if-safe" or "force"`, text)
	}
	return text, nil
}
