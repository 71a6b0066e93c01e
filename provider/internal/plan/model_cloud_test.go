package plan_test

import (
	"errors"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// instance is what a cloud knows of a machine. It is zero if there is no cloud.
type instance struct {
	size, wantedSize string
	resizing         bool
	// mishap is what the cloud does wrong, in the words of onCloud.
	mishap string
}

// onCloud plays the command cloud: hosts SIZE, resizes to SIZE, or a mishap that lasts until the next.
func (s *story) onCloud(event string) {
	for name, node := range s.spec.Nodes {
		m := s.at(node.Address.Host)
		if size, ok := strings.CutPrefix(event, "hosts "); ok {
			m.size, node.InstanceID = size, m.mac
		} else if size, ok := strings.CutPrefix(event, "resizes to "); ok {
			m.wantedSize, node.Size = size, size
		} else {
			m.mishap = event
		}
		s.spec.Nodes[name] = node
	}
}

func (c *model) instances(spec cluster.Spec) cluster.Instances {
	seen := cluster.Instances{ByID: map[string]cluster.Instance{}}
	for _, node := range spec.Nodes {
		switch m := c.at(node.Address.Host); {
		case m == nil || m.size == "":
		case m.mishap == "does not answer":
			return cluster.Instances{Problem: "no answer"}
		default:
			seen.ByID[node.InstanceID] = cluster.Instance{Size: m.size, Off: m.trouble == off, Resizing: m.resizing}
		}
	}
	return seen
}

func (c *model) actOnCloud(step plan.Step) (err error) {
	m := c.at(step.Machine.Address.Host)
	if step.Kind == plan.Resize {
		m.resizing, m.trouble = true, off
	}
	switch {
	case step.Kind == plan.EndResize:
	case m.mishap == "gets as far as the shutdown":
		return nil
	case m.mishap == "is sold out":
		err = finalError{errors.New("there is no capacity")}
	default:
		m.size = m.wantedSize
	}
	c.revive(m)
	m.resizing = m.mishap == "gets as far as the start"
	return err
}
