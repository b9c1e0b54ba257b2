package telemetry

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

func instrumented(t *testing.T, opts middleware.Options) (*rig, *prometheus.Registry) {
	t.Helper()
	r, reg := newRig(t, opts), prometheus.NewPedanticRegistry()
	if err := Instrument(r.Gate, reg); err != nil {
		t.Fatal(err)
	}
	return r, reg
}

func scrape(reg *prometheus.Registry) string {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(reg, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func expectSeries(t *testing.T, reg *prometheus.Registry, want ...string) {
	t.Helper()
	text := scrape(reg)
	for _, line := range want {
		series, value, _ := strings.Cut(line, " ")
		_, rest, _ := strings.Cut(text, "\ngatekeeper_"+series+" ")
		if got, _, _ := strings.Cut(rest, "\n"); got != value {
			t.Errorf("%s is %q, want %s", series, got, value)
		}
	}
}

func TestMetricsArePresentFromTheStart(t *testing.T) {
	_, reg := instrumented(t, middleware.Options{})
	for class, limit := range map[string]string{"initial": "300", "existing": "10000", "subset": "64"} {
		expectSeries(t, reg, fmt.Sprintf("permit_limit{class=%q} %s", class, limit))
		for _, name := range []string{"permits_in_use", "waiters", "admitted_total", "permit_wait_seconds_count", "permit_hold_seconds_count"} {
			expectSeries(t, reg, fmt.Sprintf("%s{class=%q} 0", name, class))
		}
		for _, reason := range []string{"full", "timeout", "upstream", "draining", "quarantined"} {
			expectSeries(t, reg, fmt.Sprintf("refused_total{class=%q,reason=%q} 0", class, reason))
		}
		for _, reason := range []string{"done", "canceled", "error", "panic"} {
			expectSeries(t, reg, fmt.Sprintf("permits_released_total{class=%q,reason=%q} 0", class, reason))
		}
	}
	expectSeries(t, reg, `upstream_state{state="up"} 1`, `upstream_state{state="down"} 0`,
		`epochs_total{cause="unreachable"} 0`, "adaptive_limit 16")

	if problems, err := testutil.GatherAndLint(reg); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}

func TestMetricsFollowAPermitsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, reg := instrumented(t, middleware.Options{Limits: admission.Limits{Initial: 1, MaxWait: 5 * time.Second}})
		hangUp := r.get("/a/hold")
		r.get("/b")
		time.Sleep(3 * time.Second)
		r.get("/c")
		expectSeries(t, reg, `permits_in_use{class="initial"} 1`, `waiters{class="initial"} 2`,
			`creations_pending 1`, `oldest_permit_age_seconds{class="initial"} 3`)

		time.Sleep(4 * time.Second) // /b gives up; /c has waited 4 s
		hangUp()
		r.get("/ready/panic")
		expectSeries(t, reg,
			`permits_in_use{class="initial"} 0`, `waiters{class="initial"} 0`, `oldest_permit_age_seconds{class="initial"} 0`,
			`admitted_total{class="initial"} 2`, `refused_total{class="initial",reason="timeout"} 1`,
			`permits_released_total{class="initial",reason="canceled"} 1`,
			`permits_released_total{class="initial",reason="done"} 1`,
			`permits_released_total{class="existing",reason="panic"} 1`,
			`permit_wait_seconds_sum{class="initial"} 4`, `permit_hold_seconds_sum{class="initial"} 7`,
			`sent_bytes_total{class="initial"} 5`)
	})
}

func TestMetricsFollowTheOperator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, reg := instrumented(t, middleware.Options{})
		r.get("/ready/hold")
		r.End(r.Permits()[0].ID)
		r.StartEpoch("operator")
		r.Pause()
		synctest.Wait()
		expectSeries(t, reg, `permits_cut_total{cause="operator"} 1`, `epochs_total{cause="operator"} 1`, "paused 1")
	})
}

func TestDryRunCountsApartFromRealRefusals(t *testing.T) {
	for maxWait, want := range map[time.Duration]string{
		time.Minute: `dry_run_waits_total{class="initial"} 1`,
		0:           `dry_run_refusals_total{class="initial",reason="full"} 1`,
	} {
		synctest.Test(t, func(t *testing.T) {
			r, reg := instrumented(t, middleware.Options{DryRun: true, Limits: admission.Limits{Initial: 1, MaxWait: maxWait}})
			r.get("/a/hold")
			r.get("/b")
			expectSeries(t, reg, want, "dry_run 1", `refused_total{class="initial",reason="full"} 0`)
		})
	}
}

func TestClientsCannotAddSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, reg := instrumented(t, middleware.Options{})
		before := strings.Count(scrape(reg), "\n")
		for i := range 5000 {
			req := httptest.NewRequest(fmt.Sprint("M", i), fmt.Sprintf("http://host%d/path%d?table=t%d", i, i, i), nil)
			r.handler.ServeHTTP(httptest.NewRecorder(), req)
			req.Method = http.MethodGet
			r.handler.ServeHTTP(httptest.NewRecorder(), req)
		}
		if got := strings.Count(scrape(reg), "\n"); got != before {
			t.Errorf("the scrape has %d lines, want %d as before", got, before)
		}
	})
}

func TestGatesShareARegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, reg := instrumented(t, middleware.Options{})
		second := newRig(t, middleware.Options{})
		if err := Instrument(second.Gate, reg); err != nil {
			t.Fatal(err)
		}
		first.get("/a")
		second.get("/a")
		second.get("/b")
		expectSeries(t, reg, `admitted_total{class="initial"} 1`, `admitted_total{class="initial",upstream="2"} 2`, `paused{upstream="2"} 0`)
	})
}

func TestNamedGatesAreLabelled(t *testing.T) {
	_, reg := instrumented(t, middleware.Options{Name: "eu"})
	if err := errors.Join(
		Instrument(newRig(t, middleware.Options{Name: "us"}).Gate, reg),
		Instrument(newRig(t, middleware.Options{}).Gate, reg),
	); err != nil {
		t.Fatal(err)
	}
	expectSeries(t, reg, `paused{upstream="eu"} 0`, `paused{upstream="us"} 0`, "paused 0")

	if err := Instrument(newRig(t, middleware.Options{Name: "eu"}).Gate, reg); err == nil || !strings.Contains(err.Error(), `another is named "eu"`) {
		t.Errorf("a second gate of one name: got %v", err)
	}

	own := prometheus.NewPedanticRegistry()
	if err := Instrument(newRig(t, middleware.Options{Name: "eu"}).Gate, ForUpstream(own, "eu")); err != nil {
		t.Fatal(err)
	}
	expectSeries(t, own, `paused{upstream="eu"} 0`)
}

func TestCollapserAndQuarantineMetrics(t *testing.T) {
	reg := prometheus.NewPedanticRegistry()
	collapser, err := collapse.New(collapse.Options{})
	if err != nil {
		t.Fatal(err)
	}
	policy, err := quarantine.New(quarantine.Options{Limits: quarantine.Limits{Burst: 1}, Capacity: 10})
	if err != nil {
		t.Fatal(err)
	}
	if err := InstrumentCollapser(collapser, reg); err != nil {
		t.Fatal(err)
	}
	if err := InstrumentQuarantine(policy, reg); err != nil {
		t.Fatal(err)
	}

	settle, _ := policy.Admit(middleware.Creation{Client: "ann"})
	settle(middleware.Outcome{Status: http.StatusInternalServerError})
	policy.Admit(middleware.Creation{Client: "ann"})
	expectSeries(t, reg, "collapse_followers 0", "collapse_shared_total 0",
		`quarantine_tracked{rule="failures"} 1`, `quarantine_capacity{rule="failures"} 10`,
		`quarantine_refused_total{rule="failures"} 1`, `quarantine_untracked_total{rule="new_shapes"} 0`)
}

// observeOne tells o of one request that is served, and one that is refused.
func observeOne(o middleware.Observer, r *http.Request) {
	permit := middleware.Permit{Class: admission.Existing, Name: "todos", Bytes: 512}
	o.Admitted(r, permit)
	o.Released(r, middleware.Release{Permit: permit, Held: time.Second})
	o.Refused(r, middleware.Refusal{Class: admission.Initial, Reason: middleware.Timeout})
}

func TestObserversDoNotAllocate(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	for _, o := range []middleware.Observer{newCounters(), newLogObserver(newRig(t, middleware.Options{}).Gate, slog.New(slog.DiscardHandler))} {
		if got := testing.AllocsPerRun(100, func() { observeOne(o, r) }); got != 0 {
			t.Errorf("%T allocates %v times a request, want 0", o, got)
		}
	}
}

func BenchmarkCounters(b *testing.B) {
	o, r := newCounters(), httptest.NewRequest(http.MethodGet, "/", nil)
	b.ReportAllocs()
	for b.Loop() {
		observeOne(o, r)
	}
}
