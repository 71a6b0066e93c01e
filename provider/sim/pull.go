package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
)

// pullTimeout is how long Talos retries a pull.
const pullTimeout = 20 * time.Minute

// imageSize is that of every image, in bytes.
const imageSize = 120 << 20

var errImageNotFound = errors.New("not found")

// A storedImage is an image in one of a machine's stores. The system containerd
// keeps its own in memory, and the CRI containerd on EPHEMERAL.
type storedImage struct {
	driver    common.ContainerDriver
	namespace common.ContainerdNamespace
	reference string
}

func inSystemContainerd(reference string) storedImage {
	return storedImage{common.ContainerDriver_CONTAINERD, common.ContainerdNamespace_NS_SYSTEM, reference}
}

func inCRI(namespace common.ContainerdNamespace, reference string) storedImage {
	return storedImage{common.ContainerDriver_CRI, namespace, reference}
}

// Unpublish takes every image with the text in its reference out of the
// registries, until the function that it returns is called. Machines keep what
// they have pulled.
func (s *Simulator) Unpublish(text string) (publish func()) {
	s.update(func() { s.unpublished = append(s.unpublished, text) })
	return func() {
		s.update(func() {
			s.unpublished = slices.DeleteFunc(s.unpublished, func(other string) bool { return other == text })
		})
	}
}

// holds takes the lock.
func (b *boot) holds(image storedImage) bool {
	return read(b.m.sim, func() bool { return b.pulled[image] || b.m.disk.images[image] })
}

// pullOnce is one attempt, unless the machine holds the image. It tells progress
// the bytes that have arrived.
func (b *boot) pullOnce(ctx context.Context, image storedImage, progress func(arrived int64)) error {
	if b.holds(image) {
		return nil
	}
	if err := b.resolve(image.reference); err != nil {
		if !sleep(ctx, b.delays.Retry/2) {
			return ctx.Err()
		}
		return fmt.Errorf("failed to pull image %q: failed to resolve reference %[1]q: %w", image.reference, err)
	}
	const parts = 4
	for part := range int64(parts) {
		progress(part * imageSize / parts)
		stalls := part == parts/2
		if !sleep(ctx, b.delays.ImagePull/parts) || stalls && !b.m.await(ctx, func() bool { return !b.m.faults[ImagePullStalls] }) {
			return ctx.Err()
		}
	}

	// Nothing follows from the store, so nobody has to be woken.
	b.m.sim.mu.Lock()
	defer b.m.sim.mu.Unlock()
	switch {
	case b.m.boot != b:
		return context.Canceled
	case image.driver == common.ContainerDriver_CONTAINERD:
		b.pulled[image] = true
	case b.m.disk.images == nil:
		b.m.disk.images = map[storedImage]bool{image: true}
	default:
		b.m.disk.images[image] = true
	}
	return nil
}

// resolve is the registry's answer, in containerd's words. It takes the lock.
func (b *boot) resolve(reference string) error {
	repository, tag := splitImage(reference)
	host, name, _ := strings.Cut(repository, "/")
	url := fmt.Sprintf("https://%s/v2/%s/manifests/%s", host, name, tag)
	notFound := fmt.Errorf("%s: %w", reference, errImageNotFound)

	err := read(b.m.sim, func() error {
		switch faults := b.m.faults; {
		case faults[RegistryUnreachable]:
			return fmt.Errorf("failed to do request: Head %q: dial tcp: lookup %s on 127.0.0.53:53: server misbehaving", url, host)
		case !b.reachesInternet():
			return fmt.Errorf("failed to do request: Head %q: dial tcp: connect: network is unreachable", url)
		case faults[RegistryDenies]:
			return fmt.Errorf("unexpected status from HEAD request to %s: 401 Unauthorized", url)
		case faults[ImagePullFails], slices.ContainsFunc(b.m.sim.unpublished, func(text string) bool { return strings.Contains(reference, text) }):
			return notFound
		}
		return nil
	})
	if err == nil && strings.Contains(reference, "installer") {
		if _, err := b.installedBy(reference); err != nil {
			return notFound
		}
	}
	return err
}

// pull retries, as Talos does, all but the last of so many answers that there is
// no such image. Each error goes to the console once.
func (b *boot) pull(ctx context.Context, image storedImage, notFoundRetries int, progress func(arrived int64)) error {
	logged := map[string]bool{}
	for began := time.Now(); ; {
		err := b.pullOnce(ctx, image, progress)
		if errors.Is(err, errImageNotFound) {
			notFoundRetries--
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		if notFoundRetries < 0 || time.Since(began) > pullTimeout {
			return fmt.Errorf("1 error(s) occurred:\n\t%w", err)
		}
		if !logged[err.Error()] {
			logged[err.Error()] = true
			b.console("retrying error: %s", err)
		}
		if !sleep(ctx, b.delays.Retry) {
			return ctx.Err()
		}
	}
}

// pullUnattended is the pull of an installer or a service, whose progress shows on the console.
func (b *boot) pullUnattended(ctx context.Context, image storedImage) error {
	const notFoundRetries = 5
	if !b.holds(image) {
		b.console("pulling image %s: starting...", image.reference)
	}
	return b.pull(ctx, image, notFoundRetries, func(arrived int64) {
		b.console("pulling image %s: downloading 1 layers (%d MiB/%d MiB) (%.2f%%)...", image.reference, arrived>>20, imageSize>>20, 100*float64(arrived)/imageSize)
	})
}

// pullKubelet reports whether the kubelet can start. If not, it stays down until it is restarted.
func (b *boot) pullKubelet(ctx context.Context) bool {
	reference := read(b.m.sim, func() string { return b.config.Machine().Kubelet().Image() })
	err := b.pullUnattended(ctx, inCRI(common.ContainerdNamespace_NS_SYSTEM, reference))
	if err != nil && ctx.Err() == nil {
		b.enter(serviceKubelet, stateFailed, "Failed to run pre stage: "+err.Error())
		<-ctx.Done()
	}
	return err == nil
}

// pullForPod is the kubelet's pull for a static pod, which it never gives up. It
// reports whether the pod can start.
func (b *boot) pullForPod(ctx context.Context, spec podSpec) bool {
	reference := find(components(spec.config), func(c component) bool { return c.name == spec.pod.Component }).image
	for {
		err := b.pullOnce(ctx, inCRI(common.ContainerdNamespace_NS_CRI, reference), func(int64) {})
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		b.update(func() { b.reportPod(spec, "ImagePullBackOff", err.Error()) })
		sleep(ctx, b.delays.Retry)
	}
}
