package plan_test

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// finalError ends a step that the executor would not try again.
type finalError struct{ error }

func (r *run) stepFailed(step plan.Step, err error) {
	if errors.As(err, new(finalError)) {
		r.progress.GiveUp(step, err.Error(), "")
	} else {
		r.deadlines.Failed(step, err.Error(), r.progress, r.now)
	}
}

// pull fails if the registry lacks an image that the step's machine has to fetch.
func (c *model) pull(step plan.Step) error {
	images := []string{step.Image}
	for _, image := range step.Images {
		images = append(images, image.Reference)
	}
	for _, image := range images {
		if image != "" && (c.target(step).noRegistry || c.unpublished != "" && strings.Contains(image, c.unpublished)) {
			return finalError{fmt.Errorf("%s: not found", path.Base(strings.Replace(image, "/"+cluster.PlainSchematic, "", 1)))}
		}
	}
	return nil
}

// losesFallback reports whether an install would leave the running version in
// neither boot slot. The executor does not repeat the install that has just run.
func (m *machine) losesFallback(step plan.Step) bool {
	if step.Kind != plan.Install || m.nextTalos.IsZero() || m.nextTalos == m.talos {
		return false
	}
	return tagOf(step.Image) != m.talos && tagOf(step.Image) != m.nextTalos
}
