package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A hitch holds a stream up in the middle, until the gate has been draining for a moment.
type hitch struct{ reached, over chan struct{} }

func newHitch() hitch { return hitch{make(chan struct{}), make(chan struct{})} }

// hold is for the relay, which may call it once.
func (h hitch) hold(ctx context.Context) {
	close(h.reached)
	select {
	case <-h.over:
	case <-ctx.Done():
	}
}

func (h hitch) await(t *testing.T) {
	t.Helper()
	select {
	case <-h.reached:
	case <-patience(t).Done():
		t.Fatal("no stream came as far as the hitch")
	}
}

// end first leaves the gate time to end the stream too early.
func (h hitch) end() {
	time.Sleep(500 * time.Millisecond)
	close(h.over)
}

// The client takes the backlog's end as its offset when the headers come, so it never
// asks again for the rows of a stream that ends early.
func TestElectricsClientKeepsItsBacklogAcrossAShutdown(t *testing.T) {
	t.Parallel()
	const backlog = 200
	var electric *sim.Electric
	fallBehind := sync.OnceFunc(func() { electric.Change(slices.Repeat([]string{"todos"}, backlog)...) })
	electric = sim.New(sim.Options{OnRequest: func(r *http.Request) {
		if r.URL.Query().Get("live_sse") == "true" {
			fallBehind()
		}
	}})
	var events atomic.Int32
	midway := newHitch()
	relay := &faultyRelay{BeforeEvent: func(ctx context.Context, _ string) {
		if events.Add(1) == backlog/4 {
			midway.hold(ctx)
		}
		_ = pause.For(ctx, 2*time.Millisecond)
	}}
	upstream := relay.serve(t, serveElectric(t, electric, electric).URL)
	old := gatetest.New(t, "UPSTREAM_URL="+upstream)
	copies := runClients(t, old.URL, []clientPlan{{Table: "todos", SSE: true}})

	midway.await(t)
	replaceGate(t, old, midway.end, upstream)
	electric.Change("todos")
	copies.awaitTables(electric)
	expect(t, "writes", electric.Database().Writes(sim.Shape{Table: "todos"}), backlog+1)
	expect(t, "snapshots sent", electric.Stats().Downloads, 1)
}

// A reader's offset comes in the control event after the data, so it would get that data
// again if its stream ended between the two.
func TestDurableStreamsEventsComeOnceAcrossAShutdown(t *testing.T) {
	t.Parallel()
	const protocol = "PROTOCOL=durable-streams"
	server := serveStreams(t, gatetest.Patience)
	chat := newDurableStream(t, server, "/chat")
	var second atomic.Bool
	between := newHitch()
	var hold sync.Once
	relay := &faultyRelay{BeforeEvent: func(ctx context.Context, event string) {
		if second.Swap(strings.Contains(event, "second")) {
			hold.Do(func() { between.hold(ctx) })
		}
	}}
	upstream := relay.serve(t, server)
	old := gatetest.New(t, "UPSTREAM_URL="+upstream, protocol)
	chat.join(old.URL, 1, (*streamReader).listen)
	chat.awaitAllBut(0)

	chat.append("second;")
	between.await(t)
	chat.awaitAllBut(0)
	chat.append("third;")
	replaceGate(t, old, between.end, upstream, protocol)
	chat.append("fourth;")
	chat.awaitAllBut(0)
}
