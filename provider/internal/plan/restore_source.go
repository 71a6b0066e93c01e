package plan

import (
	"path"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Choice is the file that a restore takes from a folder. The newest may be another
// by the next run, so the control planes' marks name it before anything is wiped.
type Choice struct {
	// Key is empty if restore.from is itself the file. A VerifySnapshot that finds it
	// empty fills it in, which is the one thing that a step tells the planner.
	Key string
}

// choiceScope begins the mark of a choice. A new id or another restore.from chooses anew.
func (s *state) choiceScope() string {
	return cluster.Digest(s.restoreID(), s.Spec.Restore.From) + "/"
}

// chosen is the Key that this run has verified, or else the one that an earlier run marked.
func (s *state) chosen() string {
	if verified, done := s.progress.Done[Who{}][VerifySnapshot]; done {
		return verified.Choice.Key
	}
	for _, n := range s.controlPlanes {
		if key, marked := strings.CutPrefix(markedChoice(n), s.choiceScope()); marked {
			return key
		}
	}
	return ""
}

// choiceMark is what the control planes' marks should say of it.
func (s *state) choiceMark() string {
	if key := s.chosen(); key != "" {
		return s.choiceScope() + key
	}
	return ""
}

func markedChoice(n *node) string {
	if n.Machine.Config == nil {
		return ""
	}
	return n.Machine.Config.Mark.RestoreFrom
}

func verifyStep(s *state) Step {
	step, from := Step{Kind: VerifySnapshot, Choice: &Choice{Key: s.chosen()}}, s.Spec.Restore.From
	switch place, _, _ := strings.Cut(from, "?"); {
	case step.Choice.Key != "":
		step.Text = "verify the snapshot " + path.Base(step.Choice.Key) + " in " + from + ", with which the restore began"
	case cluster.NamedLikeSnapshot(place):
		step.Text = "verify the snapshot " + from
	default:
		step.Text = "verify the snapshot " + from + ", or the newest there if that is a folder"
	}
	return step
}

// snapshotTitle names the snapshot, if restore.from does not.
func (s *state) snapshotTitle() string {
	if key := s.chosen(); key != "" {
		return "the snapshot " + path.Base(key)
	}
	return "the snapshot"
}
