package simtest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

const (
	// Whoever listens on this port of a /24's last address owns that /24. The
	// kernel ends the claim with the process, however that ends.
	claimPort = 19999

	addressesPerSubnet = 254
	spareAddresses     = 100
)

// ClaimAddresses reserves loopback addresses for that many machines and some
// spare ones until the test ends, and returns the first. Start calls it; call
// it yourself to run `talos-sim serve` from a test.
func ClaimAddresses(t testing.TB, machines int) string {
	t.Helper()

	subnets := (machines+spareAddresses)/addressesPerSubnet + 1

	var err error
	for range 100 {
		// Stay clear of 127.0.0.0/11, where people and the demo put things.
		second, third := 32+rand.IntN(220), rand.IntN(256-subnets)
		if err = claim(t, second, third, subnets); err == nil {
			return fmt.Sprintf("127.%d.%d.1", second, third)
		}
	}
	t.Fatalf("no free loopback subnet (all of 127.0.0.0/8 must be local, as on Linux): %v", err)
	return ""
}

func claim(t testing.TB, second, third, subnets int) error {
	for i := range subnets {
		address := fmt.Sprintf("127.%d.%d.254:%d", second, third+i, claimPort)
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = listener.Close() })
	}
	return nil
}
