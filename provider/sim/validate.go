package sim

import (
	"context"
	"errors"
	"fmt"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/block/blockhelpers"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
)

// runtimeMode implements machinery's validation.RuntimeMode.
type runtimeMode struct {
	name           string
	needsInstaller bool
}

func (m runtimeMode) String() string        { return m.name }
func (m runtimeMode) RequiresInstall() bool { return m.needsInstaller }
func (m runtimeMode) InContainer() bool     { return false }

func (b *boot) modeName() string {
	if b.image.platform == platformMetal {
		return "metal"
	}
	return "cloud"
}

// validate is machinery's validation, except where that would judge by the
// library's own Talos version and not by this machine's.
func (b *boot) validate(ctx context.Context, cfg *machineConfig, installed bool) (warnings []string, err error) {
	mode := runtimeMode{name: b.modeName(), needsInstaller: b.image.platform == platformMetal && !installed && cfg.modern.DiskMatch == ""}
	if err := b.validateModern(cfg); err != nil {
		return nil, err
	}
	if warnings, err = cfg.Validate(mode); err != nil {
		return nil, err
	}

	var errs []error
	for _, document := range cfg.Documents() {
		switch document := document.(type) {
		case *v1alpha1.Config:
			errs = append(errs, b.validateKubernetesImages(cfg))
			if mode.needsInstaller {
				_, err := b.selectDisk(ctx, cfg)
				errs = append(errs, err)
			}
		case config.RuntimeValidator:
			more, err := document.RuntimeValidate(ctx, b.store.State(), mode)
			warnings, errs = append(warnings, more...), append(errs, err)
		}
	}
	return warnings, errors.Join(errs...)
}

// validateForInstaller is what an installer asks of the config, in an upgrade as in
// a first install. That of 1.14 passes one that has no machine.install.
func (b *boot) validateForInstaller(installer talosVersion) error {
	cfg := read(b.m.sim, func() *machineConfig { return b.config })
	if cfg == nil || cfg.RawV1Alpha1() == nil || b.image.platform != platformMetal || cfg.modern.DiskMatch != "" {
		return nil
	}
	_, err := cfg.Validate(runtimeMode{name: b.modeName(), needsInstaller: installer.minor < 14 || cfg.RawV1Alpha1().MachineConfig.MachineInstall != nil})
	return err
}

func (b *boot) validateKubernetesImages(cfg *machineConfig) error {
	if b.image.version.minor < 11 {
		return nil // Talos 1.10 runs whatever it is given.
	}
	images := [][2]string{{"kubelet", cfg.Machine().Kubelet().Image()}}
	if cfg.Machine().Type().IsControlPlane() {
		for _, component := range components(cfg) {
			images = append(images, [2]string{component.name, component.image})
		}
	}

	var errs []error
	for _, named := range images {
		if err := b.supportsKubernetes(named[1]); err != nil {
			errs = append(errs, fmt.Errorf("%s image is not valid: %w", named[0], err))
		}
	}
	return errors.Join(errs...)
}

func (b *boot) supportsKubernetes(reference string) error {
	_, tag := splitImage(reference)
	minor, ok := minorOf(tag)

	switch talos := b.image.version; {
	case !ok:
		return fmt.Errorf("failed to parse Kubernetes version from image reference %q", reference)
	case minor < releases[talos.minor].oldestKubernetes:
		return fmt.Errorf("version of Kubernetes %s is too old to be used with Talos %s", tag[1:], talos.tag[1:])
	case minor > releases[talos.minor].newestKubernetes:
		return fmt.Errorf("version of Kubernetes %s is too new to be used with Talos %s", tag[1:], talos.tag[1:])
	}
	return nil
}

// selectDisk returns the path of the install disk. A selector must match, but a
// plain path is taken on trust until the install.
func (b *boot) selectDisk(ctx context.Context, cfg *machineConfig) (string, error) {
	if cfg.modern.DiskMatch != "" {
		return b.awaitDisk(ctx, cfg.modern.DiskMatch)
	}
	install := cfg.Machine().Install()

	selector, err := install.DiskMatchExpression()
	if err != nil || selector == nil {
		return install.Disk(), err
	}
	disks, err := blockhelpers.MatchDisks(ctx, b.store.State(), selector)
	if err != nil {
		return "", err
	}
	if len(disks) == 0 {
		return "", fmt.Errorf("no disks matched the expression: %s", selector)
	}
	return disks[0].TypedSpec().DevPath, nil
}
