package e2e

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestElectricsClientsOfABusyShapeHoldOnePoll(t *testing.T) {
	t.Parallel()
	const clients = 60
	s := newStack(t, sim.Options{}, "TRUSTED_PROXIES=127.0.0.1", "CLIENT_HEADER=X-User-Id", "IGNORE_HEADERS=x-app-*")
	var plans []clientPlan
	for i := range clients {
		id := fmt.Sprint(i)
		plans = append(plans, clientPlan{Table: "todos", Join: 25 * i, Headers: map[string]string{
			"X-User-Id": id, "X-Amzn-Trace-Id": id, "Cf-Ray": id, "Accept-Language": id, "X-App-Build": id,
		}})
	}
	copies := runClients(t, s.gate.URL, plans)
	for ctx := patience(t); copies.started() < clients; {
		s.electric.Change("todos")
		time.Sleep(50 * time.Millisecond)
		must(t, ctx.Err())
	}
	copies.await(s.electric, func(int) sim.Shape { return sim.Shape{Table: "todos"} })
	s.awaitMetric(clients-1, "gatekeeper_collapse_followers")
	s.awaitParked(1)
	// The first clients may come so far apart, on a busy machine, that one's answer is not kept for the next.
	expectWithin(t, "snapshots sent", s.electric.Stats().Downloads, 1, clients/10)
}

func TestElectricsClientsEndWithTheirOwnRows(t *testing.T) {
	t.Parallel()
	credentials := []string{"Authorization", "Cookie", "X-Forwarded-User", "X-Session"}
	owned := func(table string, header func(string) string) sim.Shape {
		shape := sim.Shape{Table: table}
		for _, name := range credentials {
			if user := header(name); user != "" {
				shape.Where = fmt.Sprintf("owner = '%s %s'", name, user)
			}
		}
		return shape
	}
	// An authorizer behind the gate narrows each shape, and leaves its answers public.
	electric := sim.New(sim.Options{})
	server, err := sim.Listen(authorized{electric, func(r *http.Request) {
		query := r.URL.Query()
		query.Set("where", owned("", r.Header.Get).Where)
		r.URL.RawQuery = query.Encode()
	}})
	must(t, err)
	t.Cleanup(server.Close)
	_, gate := newGate(t, server.URL, "", "TRUSTED_PROXIES=127.0.0.1", "KEY_HEADERS="+strings.Join(credentials, ","))

	random, tables := rand.New(rand.NewPCG(14, 0)), sim.Tables(2)
	plans := make([]clientPlan, 40)
	for i := range plans {
		plans[i] = clientPlan{Table: tables[random.IntN(2)], Join: random.IntN(3000), Headers: map[string]string{}}
		if n := random.IntN(2 * len(credentials)); n < len(credentials) {
			plans[i].Headers[credentials[n]] = fmt.Sprint("u=", random.IntN(2))
		}
	}
	copies := runClients(t, gate.URL, plans)
	gatetest.Eventually(t, func() error {
		if copies.started() == 0 {
			return errors.New("no client has synced")
		}
		return nil
	})
	for step := range 60 {
		time.Sleep(50 * time.Millisecond)
		switch table := tables[random.IntN(2)]; step {
		case 10:
			electric.Rotate(table)
		case 25:
			must(t, server.Restart(100*time.Millisecond, sim.StorageKept))
		case 40:
			must(t, server.Restart(100*time.Millisecond, sim.StorageLost))
		case 55:
			electric.Drop(table)
		default:
			electric.Change(table)
		}
	}
	copies.await(electric, func(i int) sim.Shape {
		return owned(plans[i].Table, func(name string) string { return plans[i].Headers[name] })
	})
	expectWithin(t, "requests saved", metric(t, gate, "gatekeeper_collapse_saved_requests_total"), 20, 1<<30)
}

type authorized struct {
	*sim.Electric
	narrow func(*http.Request)
}

func (a authorized) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.narrow(r)
	a.Electric.ServeHTTP(w, r)
}

func TestReadersOfDurableStreamsLoseNothing(t *testing.T) {
	t.Parallel()
	_, gate := newGate(t, serveStreams(t, gatetest.Patience), "", "PROTOCOL=durable-streams")
	u := newUser(t, gate.URL, "")
	call := func(method, query, body string) answer {
		req, err := http.NewRequestWithContext(t.Context(), method, gate.URL+"/chat"+query, strings.NewReader(body))
		if err != nil {
			return answer{err: err}
		}
		req.Header.Set("Content-Type", "text/plain")
		resp, err := u.client.Do(req)
		if err != nil {
			return answer{err: err}
		}
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		return answer{status: resp.StatusCode, header: resp.Header, body: string(text), err: err}
	}
	expectStatus(t, "create", http.StatusCreated, call(http.MethodPut, "", "first"))

	// A poll from now must not be shared, and the server marks none at the tail as public.
	const readers = 20
	for _, fromNow := range []bool{true, false, false} {
		offset := "now"
		if !fromNow {
			offset = call(http.MethodHead, "", "").header.Get("Stream-Next-Offset")
		}
		var answered atomic.Int32
		answers := u.rush(readers, func(int) answer {
			defer answered.Add(1)
			return call(http.MethodGet, "?live=long-poll&offset="+offset, "")
		})
		// A reader that waited for another's answer would hold no permit.
		(&stack{user: u, gate: gate}).awaitMetric(readers, "gatekeeper_permits_in_use")
		// Nothing shows when the server has taken a poll in, so one append may come too soon.
		for ; answered.Load() < readers; time.Sleep(100 * time.Millisecond) {
			expectStatus(t, "append", http.StatusNoContent, call(http.MethodPost, "", "more"))
		}
		for _, a := range answers() {
			expect(t, "a reader from "+offset+" got the message", strings.HasPrefix(a.body, "more"), true)
		}
	}
	expect(t, "answers shared", metric(t, gate, "gatekeeper_collapse_shared_total"), 0)
}

func TestAStrangerCannotClaimAUsersKeptAnswer(t *testing.T) {
	electric := sim.New(sim.Options{})
	server, err := sim.Listen(authorized{electric, func(r *http.Request) {
		r.URL.RawQuery += "&where=" + url.QueryEscape("owner = '"+r.Header.Get("X-Forwarded-User")+"'")
	}})
	must(t, err)
	t.Cleanup(server.Close)
	trusted, stranger := sim.Addr(1), sim.Addr(2)
	_, gate := newGate(t, server.URL, "", "TRUSTED_PROXIES="+trusted.String())

	for _, from := range []struct {
		addr  netip.Addr
		owner string
	}{{trusted, "ann"}, {stranger, ""}} {
		client := sim.Client{Shape: sim.Shape{Table: "todos"}, Addr: from.addr, Header: http.Header{"X-Forwarded-User": {"ann"}}, Once: true}
		crowd := sim.NewCrowd(sim.CrowdOptions{URL: gate.URL, KeepRows: true}, []sim.Client{client})
		crowd.Wait(patience(t))
		crowd.Close()
		want := electric.Rows(sim.Shape{Table: "todos", Where: "owner = '" + from.owner + "'"})
		if got := crowd.Clients()[0]; !slices.Equal(got.Rows, want) || got.Refetches > 0 {
			t.Errorf("%v has %v after %d refetches, want %v at once", from.addr, got.Rows, got.Refetches, want)
		}
	}
}
