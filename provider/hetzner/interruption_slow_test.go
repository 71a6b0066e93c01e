//go:build slow

package hetzner_test

import (
	"testing"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
)

func TestACreateGetsOverAnyLostReplyByItself(t *testing.T) {
	t.Parallel()
	interruptEachCall(t,
		interruption{name: "reset at", verdict: lost},
		interruption{name: "timeout at", verdict: hetzner.Verdict{LoseReply: hetzner.ByGatewayTimeout}})
}

func TestACreateThatIsKilledAtAnyCallCanBeDestroyed(t *testing.T) {
	t.Parallel()
	interruptEachCall(t, interruption{name: "killed after", verdict: lost, kills: true})
}
