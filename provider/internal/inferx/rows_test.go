package inferx

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

// screen keeps the Type and Name of each row, as the CLI reads them from a URN.
type screen struct {
	table    table
	urns     map[resource.URN]bool
	rows     []string
	messages []string
}

func newScreen() *screen {
	s := &screen{urns: map[resource.URN]bool{}}
	s.table.drawn = func() bool { return true }
	s.table.send = func(urn resource.URN, message string) {
		if s.messages = append(s.messages, message); !s.urns[urn] {
			s.urns[urn], s.rows = true, append(s.rows, urn.Type().DisplayName()+"|"+urn.Name())
		}
	}
	return s
}

func (s *screen) call(name string, inputs map[string]property.Value) (_ Logger, end func()) {
	type declared struct {
		Key string `pulumi:"key" provider:"secret"`
	}
	ctx, end := withRows[declared](context.WithValue(context.Background(), tableKey{}, &s.table), resource.URN("urn:pulumi:s::p::t:m:R::"+name), property.NewMap(inputs))
	return Log(ctx), end
}

var waiting = status.Line{Step: "7 of 28: wait for", Node: "cp-1", Detail: "no answer at [::1]", Text: "all of it"}

func TestEachNewStatusGetsARowAndABurstOnlyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScreen()
		log, end := s.call("home", nil)
		for _, line := range []status.Line{waiting, waiting, status.Of("a::b$c", strings.Repeat("long\n", 20)), waiting} {
			log.Show(line)
			time.Sleep(longestGap)
			synctest.Wait()
		}
		for i := range 100 {
			log.Show(status.Of(fmt.Sprint("burst ", i), ""))
		}
		end()
		const row = "7 of 28: wait for cp-1|no answer at [::1]"
		require.Equal(t, []string{row, "a__b_c|" + strings.Repeat("long ", 8) + "l...", row, "burst 0|", "burst 99|"}, s.rows)
		require.Equal(t, []string{"[home] all of it", "[home] all of it"}, s.messages[:2])
	})
}

func TestAStatusThatHadToWaitIsShownWithoutAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScreen()
		log, end := s.call("home", nil)
		defer end()
		log.Show(status.Of("first", ""))
		log.Show(status.Of("second", ""))
		time.Sleep(time.Second)
		synctest.Wait()
		require.Equal(t, []string{"first|", "second|"}, s.rows)
	})
}

func TestRowsNameTheirResourceWhileSeveralAreAtWork(t *testing.T) {
	s := newScreen()
	first, endFirst := s.call("home", nil)
	second, endSecond := s.call("work", nil)
	first.Show(status.Line{Step: "drain", Node: "production-fcbcad-storage-1-f6f694"})
	second.Show(status.Of("reset", ""))
	endFirst()
	endSecond()
	require.Equal(t, []string{"drain ...ad-storage-1-f6f694|", "work reset|"}, s.rows)
}

func TestLongNamesLeaveRoomForTheCountAndTheWait(t *testing.T) {
	s := newScreen()
	first, endFirst := s.call("the-production-cluster-of-the-shop-eu", nil)
	second, endSecond := s.call("the-production-cluster-of-the-shop-us", nil)
	line := status.Line{Step: "12 of 28: remove the member of", Node: "production-fcbcad-storage-1-f6f694", Detail: "no quorum"}
	first.Show(line)
	second.Show(line)
	endFirst()
	endSecond()
	require.Equal(t, []string{
		"12 of 28: remove the member of ...orage-1-f6f694|no quorum",
		"...e-shop-us 12 of 28: remove the... ...1-f6f694|no quorum",
	}, s.rows)
}

func TestNoRowQuotesASecretInput(t *testing.T) {
	secret := property.New("x").WithSecret(true)
	nodeWith := func(field string) property.Value {
		return property.New(map[string]property.Value{"cp-1": property.New(map[string]property.Value{field: secret})})
	}
	for _, test := range []struct {
		input string
		value property.Value
		want  string
	}{
		{"key", secret, "7 of 28: wait for cp-1|no answer at [::1]"},
		{"nodes", nodeWith("patches"), "7 of 28: wait for cp-1|no answer at [::1]"},
		{"nodes", nodeWith("address"), "7 of 28: wait for cp-1|"},
		{"kubernetesEndpoint", secret, "7 of 28: wait for cp-1|"},
		{"nodes", nodeWith("patches").WithSecret(true), "7 of 28: wait for [secret]|"},
	} {
		s := newScreen()
		log, end := s.call("home", map[string]property.Value{test.input: test.value})
		log.Show(waiting)
		end()
		require.Equal(t, []string{test.want}, s.rows, test.input)
	}
}
