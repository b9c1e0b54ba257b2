package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// electricTable must exist behind a real Electric, with an integer column id.
const electricTable = "gatekeeper_test"

// TestElectric runs what the gate assumes of Electric, and the main scenarios,
// seeing nothing of the upstream but its answers. It uses the Electric at
// GATEKEEPER_TEST_ELECTRIC_URL, or else the simulator.
func TestElectric(t *testing.T) {
	upstream, secret := electricUnderTest(t)
	straight := newUser(t, upstream, secret)
	gated := func(t *testing.T, settings ...string) *stack {
		s := new(stack)
		s.user, s.gate = newGate(t, upstream, secret, settings...)
		return s
	}
	// Each call names a shape that nobody has asked for yet.
	nonce := rand.Int32N(1 << 30)
	newShape := func() sim.Shape {
		nonce++
		return sim.Shape{Table: electricTable, Where: fmt.Sprint("id <> ", nonce)}
	}
	const shapes = 40

	t.Run("a probe creates the shape that a read gets", func(t *testing.T) {
		shape := define(newShape())
		probe, read := straight.get("offset=now&table="+shape), straight.get(first+shape)
		expectStatus(t, "the probe and the read", http.StatusOK, probe, read)
		expect(t, "the probe names a handle", probe.handle() != "", true)
		expect(t, "the read's handle", read.handle(), probe.handle())
	})

	t.Run("the log can be read from where a probe says", func(t *testing.T) {
		shape := define(newShape())
		probe := straight.get("offset=now&table=" + shape)
		read := straight.get("table=" + shape + "&handle=" + probe.handle() + "&offset=" + probe.header.Get("Electric-Offset"))
		expectStatus(t, "the probe and the read", http.StatusOK, probe, read)
		expect(t, "the read's handle", read.handle(), probe.handle())
	})

	t.Run("a stale handle creates its shape", func(t *testing.T) {
		shape := define(newShape())
		conflict := straight.get(stale + shape)
		expectStatus(t, "the stale handle", http.StatusConflict, conflict)
		expect(t, "the handle that a read gets", straight.get(first+shape).handle(), conflict.handle())
	})

	t.Run("health needs no secret", func(t *testing.T) {
		resp, err := straight.client.Get(upstream + "/v1/health")
		must(t, err)
		defer resp.Body.Close()
		expect(t, "status", resp.StatusCode, http.StatusOK)
	})

	t.Run("first requests take one permit", func(t *testing.T) {
		s := gated(t)
		expectStatus(t, "first requests", http.StatusOK, s.rushFor(200, first+define(newShape()))()...)
		expect(t, "initial permits", s.metric("gatekeeper_admitted_total", "class=initial"), 1)
	})

	t.Run("clients with stale handles recover through initial", func(t *testing.T) {
		s := gated(t, "INITIAL_LIMIT=4")
		crowd := s.crowd(nil)
		for range shapes {
			crowd.Add(sim.Client{Shape: newShape(), Handle: "1-1", Offset: "0_inf"})
		}
		s.awaitRecovered(crowd, shapes)
		expect(t, "errors seen by clients", crowd.Stats().Errors, 0)
		expect(t, "initial permits", s.metric("gatekeeper_admitted_total", "class=initial"), shapes)
		expect(t, "epoch", s.status().Epoch, 0)
	})

	t.Run("a fresh gate parks and collapses live clients", func(t *testing.T) {
		s := gated(t)
		crowd := s.crowd(nil)
		for range shapes {
			c := upToDate(t, straight, newShape())
			crowd.Add(c, c, c)
		}
		s.awaitMetric(2*shapes, "gatekeeper_collapse_followers")
		s.awaitMetric(shapes, "gatekeeper_permits_in_use", "class=existing")
		expect(t, "initial permits in use", s.metric("gatekeeper_permits_in_use", "class=initial"), 0)
		expect(t, "errors and 409s", crowd.Stats().Errors+crowd.Stats().Refetches, 0)
	})

	t.Run("a rejected shape gets the upstream's answer", func(t *testing.T) {
		expectStatus(t, "clients", http.StatusBadRequest, gated(t).rushFor(200, stale+electricTable+"_absent")()...)
	})

	t.Run("subset posts outlast a connection", func(t *testing.T) {
		s, shape := gated(t), newShape()
		c := upToDate(t, straight, shape)
		c.Table = define(shape)
		for range 120 {
			expectStatus(t, "a subset", http.StatusOK, s.send(t.Context(), http.MethodPost, resume(c), `{"where":"id = 1"}`))
		}
	})
}

func electricUnderTest(t *testing.T) (upstream, secret string) {
	if upstream := strings.TrimSpace(os.Getenv("GATEKEEPER_TEST_ELECTRIC_URL")); upstream != "" {
		t.Log("testing a real Electric")
		return strings.TrimRight(upstream, "/"), os.Getenv("GATEKEEPER_TEST_ELECTRIC_SECRET")
	}
	t.Log("testing the simulator; GATEKEEPER_TEST_ELECTRIC_URL names a real Electric")
	server, err := sim.Listen(sim.New(sim.Options{
		Secret: "secret",
		SnapshotOf: func(s sim.Shape) sim.Snapshot {
			return sim.Snapshot{Time: 5 * time.Millisecond, Reject: s.Table != electricTable}
		},
	}))
	must(t, err)
	t.Cleanup(server.Close)
	return server.URL, "secret"
}

// define returns what follows "table=" in a query for the shape.
func define(s sim.Shape) string { return s.Table + "&where=" + url.QueryEscape(s.Where) }

// upToDate reads a shape to its end, and returns a client that is there.
func upToDate(t *testing.T, u *user, shape sim.Shape) sim.Client {
	t.Helper()
	for a := u.get(first + define(shape)); ; {
		if a.status != http.StatusOK {
			t.Fatalf("reading %v: %d %q, error %v", shape, a.status, a.body, a.err)
		}
		offset := a.header.Get("Electric-Offset")
		if _, ok := a.header["Electric-Up-To-Date"]; ok {
			return sim.Client{Shape: shape, Handle: a.handle(), Offset: offset}
		}
		a = u.get("table=" + define(shape) + "&handle=" + a.handle() + "&offset=" + offset)
	}
}
