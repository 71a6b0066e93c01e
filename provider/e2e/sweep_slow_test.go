//go:build slow

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

var (
	wholeSweep = flag.Bool("sweep", false, "play every Pulumi operation, not a sample")
	sweepSeed  = flag.Uint64("sweep.seed", 1, "choose the pairs of operations, and the sample")
	sweepPairs = flag.Int("sweep.pairs", 30, "how many pairs the whole sweep plays on each kind of cluster")
)

// TestNoPulumiOperationLosesACluster plays operations alone and in pairs. After each,
// the machines hold their data, and the program updates or its error has a way out.
func TestNoPulumiOperationLosesACluster(t *testing.T) {
	t.Parallel()
	for _, kind := range []struct {
		name     string
		empty    func(*testing.T, bool) *subject
		children []string
	}{{"plain", emptyPlainSubject, plainChildren}, {"hetzner", emptyHetznerSubject, hetznerChildren}} {
		alone, pairs := chooseOperations(operationsOn(kind.children))
		t.Logf("%s: %d operations alone, and %d pairs", kind.name, len(alone), len(pairs))
		// Only a case that may drop the worker pays for Kubernetes.
		lanes := map[bool][][]operation{}
		for _, ops := range slices.Concat(alone, pairs) {
			drops := slices.ContainsFunc(ops, func(op operation) bool { return op.costs == theWorker })
			lanes[drops] = append(lanes[drops], ops)
		}
		for _, kubernetes := range []bool{true, false} {
			for i, cases := range slices.Collect(slices.Chunk(lanes[kubernetes], 40)) {
				t.Run(fmt.Sprint(kind.name, "-", kubernetes, "-", i), func(t *testing.T) {
					t.Parallel()
					// A cluster that takes no case, since it failed to come up, ends the loop.
					for left := 0; len(cases) > 0 && len(cases) != left; {
						left = len(cases)
						t.Run(fmt.Sprint(left, "-left"), func(t *testing.T) { cases = kind.empty(t, kubernetes).grow(kind.children).playWhileWhole(t, cases) })
					}
				})
			}
		}
	}
}

func chooseOperations(all []operation) (alone, pairs [][]operation) {
	dice := rand.New(rand.NewPCG(*sweepSeed, uint64(len(all))))
	for _, op := range all {
		alone = append(alone, []operation{op})
	}
	for range *sweepPairs {
		// Half of all picks are operations on the whole stack, which are fewer.
		pick := func() operation { return all[dice.IntN([]int{len(all), len(onTheStack)}[dice.IntN(2)])] }
		pairs = append(pairs, []operation{pick(), pick()})
	}
	if *wholeSweep {
		return alone, pairs
	}
	dice.Shuffle(len(alone), reflect.Swapper(alone))
	return alone[:3], pairs[:2]
}

// grow creates the cluster in two updates, and keeps the state between them.
func (s *subject) grow(children []string) *subject {
	s.use(source{name: "k8s"}.shrunk()).up().succeeds()
	s.exportState("before-the-worker.json")
	s.create()
	for _, saved := range s.state() {
		if kind := saved.Type[strings.LastIndex(saved.Type, ":")+1:]; strings.Contains(saved.URN, "Cluster$") {
			require.True(s.t, slices.ContainsFunc(children, func(child string) bool { return strings.Fields(child)[0] == kind }), "no operation is played on %s", kind)
		}
	}
	return s
}

// playWhileWhole plays cases until one leaves the cluster other than it was, and returns the rest.
func (s *subject) playWhileWhole(t *testing.T, cases [][]operation) [][]operation {
	original := s.original
	for i, ops := range cases {
		var names []string
		for _, op := range ops {
			names = append(names, op.name)
		}
		passed := t.Run(strings.Join(names, ", then "), func(t *testing.T) {
			s.t = t
			s.playAndRecover(ops)
		})
		if s.t = t; !passed || s.names > 0 || len(s.lost()) > 0 || !reflect.DeepEqual(s.original, original) {
			return cases[i+1:]
		}
	}
	return nil
}

func (s *subject) playAndRecover(ops []operation) {
	s.exportState("earlier.json")
	s.machines.ForgetCalls()
	var allowed []loss
	for _, op := range ops {
		allowed = append(allowed, op.costs)
		op.play(s)
		s.requireNoLossBut(allowed)
	}
	if len(s.lost()) == len(s.identities) {
		s.destroy().succeeds()
		s.requireGone()
		s.t.Log("the cluster was destroyed, as asked")
		return
	}
	lost := s.lost()
	s.recover()
	require.Equal(s.t, lost, s.lost(), "the way out has cost a machine its data")
	require.Len(s.t, s.machineIDs(), len(s.identities), "the cluster is not as declared: %v", s.machineIDs())
	s.machines.RequireNoViolations()
	s.identities = s.machineIDs()
}

func (s *subject) requireNoLossBut(allowed []loss) {
	s.t.Helper()
	switch lost := s.lost(); {
	case len(lost) == 0:
	case len(lost) == len(s.identities) && slices.Contains(allowed, theCluster):
	case len(lost) == 1 && !strings.Contains(lost[0], "cp-") && slices.Contains(allowed, theWorker):
		require.NotEmpty(s.t, s.machines.Calls(sim.Method("Reset")), "%s went without being retired", lost[0])
	default:
		s.t.Fatalf("%v lost their data", lost)
	}
}

// waysOut do what an error advises, by a phrase of that advice.
var waysOut = map[string]func(*subject){
	"set adopt to if-unchanged":            func(s *subject) { s.original = s.original.with(secretsInFile, "adopt: if-unchanged") },
	"`pulumi up --replace` on the Secrets": func(s *subject) { s.up("--replace", s.urn("Secrets")) },
	"or set adopt to overwrite":            func(s *subject) { s.original = s.original.with("adopt: overwrite") },
	"`pulumi up` again":                    func(*subject) {},
}

var madeChanges = regexp.MustCompile(`\d+ (created|updated|replaced|deleted)`)

// recover runs the original program, and follows the advice of its errors.
func (s *subject) recover() {
	s.t.Helper()
	var followed []string
	for {
		ran := s.use(s.original).up()
		if ran.err == nil {
			if madeChanges.MatchString(ran.output) {
				s.preview("--expect-no-changes").succeeds()
			}
			s.t.Logf("recovered by: %q", append(followed, "pulumi up"))
			return
		}
		phrases := slices.Sorted(maps.Keys(waysOut))
		i := slices.IndexFunc(phrases, func(phrase string) bool {
			return strings.Contains(ran.output, phrase) && !slices.Contains(followed, phrase)
		})
		require.GreaterOrEqual(s.t, i, 0, "after %q, the error has no way out:\n%s", followed, ran.output)
		followed = append(followed, phrases[i])
		waysOut[phrases[i]](s)
	}
}

// newName is a name that the test has not given to a stack or a cluster yet.
func (s *subject) newName() string {
	s.names++
	return fmt.Sprint("name", s.names)
}
