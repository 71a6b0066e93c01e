package wire

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// Relay splices each connection that the listener accepts to the one that
// connect returns. It ends, with all its connections, when ctx does.
func Relay(ctx context.Context, listener net.Listener, connect func(context.Context, net.Conn) (net.Conn, error)) {
	var relays sync.WaitGroup
	defer relays.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	for {
		near, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}

		relays.Go(func() {
			defer near.Close()
			defer context.AfterFunc(ctx, func() { _ = near.Close() })()

			if far, err := connect(ctx, near); err == nil {
				Splice(near, far)
			}
		})
	}
}
