package sim

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// serveKubernetes records and hooks the requests that write.
func (b *boot) serveKubernetes(c *cluster, w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx := r.Context()

	// The shared process may be restarting for another control plane's sake,
	// which on a real cluster this one would not notice.
	restarting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	b.m.sim.await(restarting, func() bool { return c.apiRun != 0 })

	if r.URL.Path == "/readyz" && read(b.m.sim, func() bool { return b.m.faults[APIServerUnready] }) {
		http.Error(w, "[-]informer-sync failed: reason withheld", http.StatusInternalServerError)
		return
	}
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		next.ServeHTTP(w, r)
		return
	}

	local, _ := ctx.Value(http.LocalAddrContextKey).(*net.TCPAddr)
	call := b.newCall("Kubernetes."+r.Method, local.IP.String())
	call.Resource, call.DryRun = r.URL.Path, r.URL.Query().Has("dryRun")
	call.Changing = !call.DryRun

	active, err := b.m.sim.calls.begin(ctx, call)
	if err != nil {
		active.end(ctx, err)
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}

	reply := httptest.NewRecorder()
	next.ServeHTTP(reply, r)
	if reply.Code >= http.StatusBadRequest {
		err = errors.New(http.StatusText(reply.Code))
	}
	active.end(ctx, err)

	if active.losesReply() {
		panic(http.ErrAbortHandler) // net/http's way to reset the stream
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}
