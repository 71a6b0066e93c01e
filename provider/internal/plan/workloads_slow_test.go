//go:build slow

package plan_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func TestNoHistoryUnderChecksDoesHarmOrFailsToEnd(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		h := &history{t: t, stack: created()["cp-1 cp-2 cp-3 w-1 w-2"].clone()}
		h.spec.Rollout.Checks, h.spec.Rollout.SkipDrain = []cluster.Check{{Path: "rollout.checks[0]"}}, h.sometimes(4)
		h.spec.Rollout.MaxUnavailableWorkers, h.spec.Patches = pick(h, 1, 2), patch("patches", pick(h, "none", rebootPatch))
		h.tell("given cp-1 cp-2 cp-3 w-1 w-2, with %+v and %+v", h.spec.Rollout, h.spec.Patches)
		h.unevenLag()
		h.edit()
		h.require("up", h.up(h.faults()))
		for _, m := range h.machines {
			h.revive(m)
		}
		h.rest()
		h.tell("every machine is back")
		h.requireRecovery()
	})
}
