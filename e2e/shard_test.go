package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A shardStack is one gate in front of the shards eu and us.
type shardStack struct {
	t      *testing.T
	gate   *gatetest.Gate
	eu, us *sim.Electric
	euPort *sim.Server
}

func newShardStack(t *testing.T, opts sim.Options, settings ...string) *shardStack {
	t.Helper()
	s := &shardStack{t: t, eu: sim.New(opts), us: sim.New(opts)}
	listen := func(e *sim.Electric) *sim.Server {
		server, err := sim.Listen(e)
		must(t, err)
		t.Cleanup(server.Close)
		return server
	}
	s.euPort = listen(s.eu)
	s.gate = gatetest.New(t, append([]string{
		"UPSTREAMS=eu=" + s.euPort.URL + ",us=" + listen(s.us).URL, "ROUTE_BY=header:X-Shard", "TRUSTED_PROXIES=127.0.0.1",
	}, settings...)...)
	return s
}

// user returns one whose requests a trusted proxy has marked for the shard.
func (s *shardStack) user(shard string, headers ...string) *user {
	u := newUser(s.t, s.gate.URL, "")
	s.t.Cleanup(u.client.Transport.(*http.Transport).CloseIdleConnections)
	u.client.Transport = shardMarker{u.client.Transport, append(headers, "X-Shard", shard)}
	return u
}

// A shardMarker sets headers, given as names and values in turn.
type shardMarker struct {
	http.RoundTripper
	headers []string
}

func (m shardMarker) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for pair := range slices.Chunk(m.headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return m.RoundTripper.RoundTrip(r)
}

// crowd starts a client of each shape. An empty shard sends no header.
func (s *shardStack) crowd(shard string, shapes []sim.Shape) *sim.Crowd {
	clients := sim.Newcomers(shapes...)
	for i := range clients {
		if shard != "" {
			clients[i].Header = http.Header{"X-Shard": {shard}}
		}
	}
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: s.gate.URL}, clients)
	s.t.Cleanup(crowd.Close)
	must(s.t, crowd.Await(patience(s.t), func(c sim.CrowdStats) bool { return c.Recovered == len(shapes) }))
	return crowd
}

func (s *shardStack) awaitMetric(want int, name string, labels ...string) {
	s.t.Helper()
	(&stack{user: &user{t: s.t}, gate: s.gate}).awaitMetric(want, name, labels...)
}

func TestShardsShareNoAnswer(t *testing.T) {
	t.Parallel()
	s := newShardStack(t, sim.Options{})
	const download = "table=todos&offset=-1"
	var handles []string
	for shard, electric := range map[string]*sim.Electric{"eu": s.eu, "us": s.us} {
		first, again := s.user(shard).get(download), s.user(strings.ToUpper(shard)).get(download)
		expectStatus(t, shard, http.StatusOK, first, again)
		expect(t, "the handle from "+shard, again.handle(), electric.Seed("todos")[0].Handle)
		expect(t, "snapshots in "+shard, electric.Stats().Started, 1)
		expect(t, "caches in front are told of the header", slices.Contains(again.header.Values("Vary"), "X-Shard"), true)
		handles = append(handles, again.handle())
	}
	expect(t, "the handles differ", handles[0] != handles[1], true)
}

func TestFullShardDelaysNoOther(t *testing.T) {
	t.Parallel()
	s := newShardStack(t, sim.Options{}, "INITIAL_LIMIT=2", "MAX_WAITERS=3")
	s.eu.Freeze()
	eu := s.user("eu")
	stuck := eu.rush(5, func(i int) answer { return eu.get(fmt.Sprint("offset=-1&table=t", i)) })
	s.awaitMetric(3, "gatekeeper_waiters", "upstream=eu")

	expectStatus(t, "the same new shape in us", http.StatusOK, s.user("us").get("offset=-1&table=t0"))
	s.awaitMetric(2, "gatekeeper_permits_in_use", "upstream=eu")
	s.eu.Thaw()
	expectStatus(t, "eu, once its database answers", http.StatusOK, stuck()...)
}

func TestOutageAndRedeployOfOneShardTouchNoOther(t *testing.T) {
	t.Parallel()
	const clients = 40
	s := newShardStack(t, sim.Options{Snapshot: sim.Snapshot{Time: 10 * time.Millisecond}})
	shapes := sim.Shapes("todos", clients)
	eu, us := s.crowd("eu", shapes), s.crowd("us", shapes)
	must(t, s.us.Await(patience(t), func(e sim.Stats) bool { return e.Parked == clients }))
	eu.Mark()
	us.Mark()
	s.us.ResetStats()

	s.euPort.Close()
	s.awaitMetric(1, "gatekeeper_upstream_state", "upstream=eu", "state=down")
	s.awaitMetric(1, "gatekeeper_upstream_state", "upstream=us", "state=up")
	_, err := s.gate.Admin(t.Context(), http.MethodGet, "/readyz", "")
	must(t, err)
	preflight := s.user("", "Origin", "https://app.example", "Access-Control-Request-Method", "GET")
	expectStatus(t, "a preflight, which names no shard", http.StatusNoContent, preflight.send(t.Context(), http.MethodOptions, "table=todos", ""))

	must(t, s.euPort.Start(sim.StorageLost))
	must(t, eu.Await(patience(t), func(c sim.CrowdStats) bool { return c.Recovered == clients }))
	expect(t, "errors in eu", eu.Stats().Errors, 0)
	expect(t, "errors and refetches in us", us.Stats().Errors+us.Stats().Refetches, 0)
	expect(t, "probes and snapshots in us", s.us.Stats().Probes+s.us.Stats().Started, 0)
	expectWithin(t, "epochs in eu", metric(t, s.gate, "gatekeeper_epochs_total", "upstream=eu"), 1, 3)
	expect(t, "epochs in us", metric(t, s.gate, "gatekeeper_epochs_total", "upstream=us"), 0)
	for _, record := range s.gate.Records("") {
		if record.Text("upstream") == "us" && record.Text("level") != "INFO" {
			t.Errorf("the log blames us: %s", record.Text("msg"))
		}
	}
}

func TestOperatorSteersOneShard(t *testing.T) {
	t.Parallel()
	s := newShardStack(t, sim.Options{}, "MAX_WAIT=0s")
	_, err := s.gate.Admin(t.Context(), http.MethodPost, "/api/pause?upstream=eu", "")
	must(t, err)
	expectStatus(t, "the paused shard", http.StatusServiceUnavailable, s.user("eu").get("table=todos&offset=-1"))
	expectStatus(t, "the other", http.StatusOK, s.user("us").get("table=todos&offset=-1"))

	// The image's health check runs the command with no flag.
	said := run(t, ".", gatetest.Environ("ADMIN_ADDR="+s.gate.AdminURL), gatetest.Binary(t), "status")
	expect(t, "status lists both shards", regexp.MustCompile(`(?ms)^eu\b.*^us\b`).MatchString(said), true)
}

func TestSwitchMovesOneShard(t *testing.T) {
	t.Parallel()
	const clients = 20
	s := newShardStack(t, sim.Options{})
	eu, us := s.crowd("eu", sim.Shapes("todos", clients)), s.crowd("us", sim.Shapes("notes", clients))
	next := s.eu.Sibling()
	server, err := sim.Listen(next)
	must(t, err)
	t.Cleanup(server.Close)

	said := run(t, ".", gatetest.Environ("ADMIN_ADDR="+s.gate.AdminURL), gatetest.Binary(t), "switch", "--to", server.URL, "--upstream", "EU")
	expect(t, "the command names the entry to update", strings.Contains(said, "eu in GATEKEEPER_UPSTREAMS"), true)
	s.euPort.Close()
	must(t, next.Await(patience(t), func(e sim.Stats) bool { return e.Parked == clients }))
	expect(t, "shapes on the new instance", next.Stats().Shapes, clients)
	expect(t, "refetches in eu", eu.Stats().Refetches, clients)
	expect(t, "errors in eu", eu.Stats().Errors, 0)
	expect(t, "errors and refetches in us", us.Stats().Errors+us.Stats().Refetches, 0)
}

func TestShardsDivideTheCache(t *testing.T) {
	t.Parallel()
	s := newShardStack(t, sim.Options{}, "CACHE_SIZE=10MiB")
	expect(t, "the cache of eu", metric(t, s.gate, "gatekeeper_cache_limit_bytes", "upstream=eu"), 5<<20)
	expect(t, "the cache of the process", metric(t, s.gate, "gatekeeper_cache_limit_bytes"), 10<<20)
}

func TestRequestForNoKnownShardReachesNoneAndIsLogged(t *testing.T) {
	t.Parallel()
	s := newShardStack(t, sim.Options{}, "ACCESS_LOG=true")
	const download = "table=todos&offset=-1"
	expectStatus(t, "no name", http.StatusBadRequest, s.user("").get(download))
	expectStatus(t, "an unknown name", http.StatusNotFound, s.user("mars").get(download))
	direct := newShardStack(t, sim.Options{}, "TRUSTED_PROXIES=10.0.0.0/8")
	expectStatus(t, "a name from a client", http.StatusForbidden, direct.user("eu").get(download))
	expect(t, "requests upstream", s.eu.Stats().Requests+s.us.Stats().Requests+direct.eu.Stats().Requests, 0)
	expect(t, "requests counted", metric(t, s.gate, "gatekeeper_unrouted_total"), 2)

	expectStatus(t, "a known name", http.StatusOK, s.user("us").get(download))
	must(t, s.gate.Stop(patience(t)))
	var logged []string
	for _, record := range s.gate.Records("request") {
		logged = append(logged, record.Text("status")+record.Text("upstream"))
	}
	slices.Sort(logged)
	expect(t, "the access log", strings.Join(logged, " "), "200us 400 404")
}

func TestRoutingByShapeCreatesEachShapeOnce(t *testing.T) {
	t.Parallel()
	const shapes = 60
	s := newShardStack(t, sim.Options{}, "ROUTE_BY=shape")
	first, second := s.crowd("", sim.Shapes("todos", shapes)), s.crowd("", sim.Shapes("todos", shapes))
	expect(t, "snapshots", s.eu.Stats().Started+s.us.Stats().Started, shapes)
	expectWithin(t, "snapshots in eu", s.eu.Stats().Started, shapes/4, shapes*3/4)
	expect(t, "refetches", first.Stats().Refetches+second.Stats().Refetches, 0)
}

func TestShardsDrainSideBySide(t *testing.T) {
	t.Parallel()
	s := newShardStack(t, sim.Options{}, "SHUTDOWN_GRACE=1h")
	s.eu.Freeze()
	slow := s.user("eu").rushFor(1, "table=todos&offset=-1")
	live := s.us.Seed("todos")[0]
	poll := s.user("us").rushFor(1, url.Values{"table": {"todos"}, "live": {"true"}, "handle": {live.Handle}, "offset": {live.Offset}}.Encode())
	must(t, s.us.Await(patience(t), func(e sim.Stats) bool { return e.Parked == 1 }))
	s.awaitMetric(1, "gatekeeper_permits_in_use", "upstream=eu")

	stopped := make(chan error)
	go func() { stopped <- s.gate.Stop(context.Background()) }()
	expectStatus(t, "a poll in us, while eu still works", http.StatusServiceUnavailable, poll()...)
	s.eu.Thaw()
	expectStatus(t, "the creation in eu", http.StatusOK, slow()...)
	must(t, <-stopped)
}

func TestOneUpstreamHasNoShardLabel(t *testing.T) {
	t.Parallel()
	s := newStack(t, sim.Options{})
	metrics, err := s.gate.Metrics(t.Context())
	must(t, err)
	for series := range metrics {
		if strings.Contains(series, `upstream="`) || strings.Contains(series, "unrouted") {
			t.Errorf("got the series %s", series)
		}
	}
}
