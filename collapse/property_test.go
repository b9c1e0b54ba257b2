package collapse_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// The ways in which a client says who it is, and the last in which it need not.
var credentials = []string{"Authorization", "Cookie", "X-Forwarded-User", "X-Tenant", "X-Session", "X-User-Id"}

// authorizer narrows each shape to the rows of whoever asks, and leaves its answers
// public. It wants a client header, and nothing else, for the table "mine".
func authorizer(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		shape, ok := authorized(query.Get("table"), r.Header)
		if !ok {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r = r.Clone(r.Context())
		query.Set("where", shape.Where)
		r.URL.RawQuery = query.Encode()
		next.ServeHTTP(w, r)
	})
}

func authorized(table string, h http.Header) (shape sim.Shape, ok bool) {
	names := credentials[:len(credentials)-1]
	if table == "mine" {
		names = credentials[len(credentials)-1:]
	}
	shape.Table = table
	for _, name := range names {
		if user := h.Get(name); user != "" {
			shape.Where = fmt.Sprintf("owner = '%s %s'", name, user)
		}
	}
	return shape, table != "mine" || shape.Where != ""
}

func TestEveryClientEndsWithItsOwnRows(t *testing.T) {
	var hits, shared uint64
	for seed := range uint64(16) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			opts := collapse.Options{
				CacheSize: []int64{0, 0, 300 << 10, collapse.NoCache}[seed%4], ClientHeader: "X-User-Id", KeyHeaders: []string{"X-Tenant"},
			}
			bubble(t, opts, nil, func(t *testing.T, r *rig) {
				playHistory(t, r, seed)
				hits, shared = hits+r.Stats().Hits, shared+r.Stats().Shared
			})
		})
	}
	if hits < 100 || shared < 1000 {
		t.Errorf("%d hits and %d shared answers are too few to show anything", hits, shared)
	}
}

// playHistory has clients join while the upstream is written to and disturbed.
func playHistory(t *testing.T, r *rig, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	tables := []string{"open", "big", "mine"}
	e := sim.New(sim.Options{AllowDelete: true, SnapshotOf: func(s sim.Shape) sim.Snapshot {
		if s.Table == "big" {
			return sim.Snapshot{Time: 2 * time.Second, FirstRow: time.Second / 2, Bytes: 140 << 10}
		}
		return sim.Snapshot{Time: 100 * time.Millisecond}
	}})
	defer e.Stop()
	upstream := sim.Delay(authorizer(sim.NewBalancer(e)), time.Duration(seed%3)*25*time.Millisecond)
	if r.handler = r.Handler(upstream); seed%5 != 0 {
		r.gated(middleware.Options{KeyHeaders: credentials[:len(credentials)-1]}, upstream)
	}

	clients := make([]sim.Client, 36)
	for i := range clients {
		h := http.Header{"Cf-Ray": {fmt.Sprint(i)}, "X-User-Id": {fmt.Sprint(i % 3)}}
		if n := random.IntN(12); n < len(credentials)-1 {
			h.Set(credentials[n], fmt.Sprint("u=", random.IntN(2)))
		}
		table := tables[[]int{0, 0, 0, 0, 1, 2}[random.IntN(6)]]
		clients[i] = sim.Client{Shape: sim.Shape{Table: table}, Header: h, Join: time.Duration(random.Int64N(int64(30 * time.Second)))}
	}
	transport := &handleCheck{RoundTripper: sim.Transport(r.handler)}
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://sync", Transport: transport, Seed: seed, KeepRows: true}, clients)
	defer crowd.Close()

	for range 60 {
		time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
		// A snapshot that is cut is fatal to a client, with a gate or without.
		quiet := e.Stats().Busy == 0
		switch table, n := tables[random.IntN(len(tables))], random.IntN(30); {
		case n == 0 && quiet:
			e.Rotate(table)
		case n == 1 && quiet:
			e.Drop(table)
		case n == 2 && quiet:
			r.send(http.MethodDelete, "/v1/shape?table=open")
		case n == 3 && quiet:
			e.Stop()
			time.Sleep(time.Second)
			e.Start([]sim.Storage{sim.StorageKept, sim.StorageLost}[random.IntN(2)])
		default:
			e.Change(table)
		}
	}
	time.Sleep(time.Minute) // for the clients' longest backoff

	for i, got := range crowd.Clients() {
		shape, _ := authorized(clients[i].Table, clients[i].Header)
		if want := e.Rows(shape); got.Fatal != nil || !slices.Equal(got.Rows, want) {
			t.Errorf("client %d of %v (error %v) has rows %v, want %v", i, shape, got.Fatal, got.Rows, want)
		}
	}
	equal(t, "answers with a dropped handle, or the cursor that was sent", transport.wrong.Load(), 0)
	crowd.Close()
	time.Sleep(time.Minute) // for what the upstream still does for those who have left
}

type handleCheck struct {
	http.RoundTripper
	wrong atomic.Int32
}

func (c *handleCheck) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := c.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	for param, field := range map[string]string{"expired_handle": "Electric-Handle", "cursor": "Electric-Cursor"} {
		if sent := r.URL.Query().Get(param); sent != "" && sent == resp.Header.Get(field) {
			c.wrong.Add(1)
		}
	}
	return resp, nil
}
