package diagnosis

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestHistoryIsKeptWithNobodyWatching(t *testing.T) {
	inRig(t, middleware.Options{Limits: admission.Limits{Initial: 1, MaxWait: 2500 * time.Millisecond}}, func(r *rig) {
		for _, table := range []string{"a", "b", "c"} {
			r.ask(table, "Takes: 1h")
		}
		pass(4 * time.Second)

		history := r.History(0)
		if len(history) != 5 || history[1].Classes[admission.Initial] != (ClassSample{Limit: 1, InUse: 1, Waiting: 2}) {
			r.t.Fatalf("got %+v, want 5 samples, the second with 1 in use and 2 waiting", history)
		}
		if later := r.History(history[2].Time); len(later) != 2 || later[0].Refused["timeout"] != 2 || len(later[1].Refused) != 0 {
			r.t.Errorf("got %+v, want 2 samples, the first with both refusals", later)
		}
		if got := r.Report().LastMinute; got.Refused != 2 || got.Reasons["timeout"] != 2 || got.Answers != (Answers{ServerError: 2}) {
			r.t.Errorf("got %+v, want 2 refusals, which are 5xx answers and no failures", got)
		}
		pass(time.Minute)
		if got := r.Report().LastMinute; got.Refused != 0 {
			r.t.Errorf("a minute later: got %+v, want no refusal", got)
		}
	})
}

func TestHistoryAndEventsAreBounded(t *testing.T) {
	inRig(t, middleware.Options{}, func(r *rig) {
		for range 10 * maxEvents {
			r.gate.StartEpoch("operator")
		}
		pass(2 * maxSamples * sampleInterval)
		samples, events := r.History(0), r.Report().Events
		if len(samples) != maxSamples || len(events) != maxEvents || events[0].Text != "Epoch 500: started by an operator" {
			r.t.Errorf("got %d samples and %d events, from %+v", len(samples), len(events), events[0])
		}
	})
}

func TestLogAndMetricsTellTheSameDiagnosis(t *testing.T) {
	inRig(t, middleware.Options{}, func(r *rig) {
		scrape := func() string {
			reg, w := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
			reg.MustRegister(r.Monitor)
			promhttp.HandlerFor(reg, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			return w.Body.String()
		}
		expect := func(source string, texts ...string) {
			for _, text := range texts {
				if n := strings.Count(source, text); n != 1 {
					r.t.Errorf("%q is there %d times, want once:\n%s", text, n, source)
				}
			}
		}
		repeat(time.Minute, func() { r.ask("todos", "Answer: 401") })
		expect(scrape(), `finding="requests_failing",level="critical"} 1`, `{status="4xx"} 120`, `{status="2xx"} 0`, "failed_total 120")
		expect(r.log.String(), `level=ERROR msg="problem found" finding=requests_failing headline="Every request has failed with 401`)

		repeat(30*time.Second, func() { r.ask("todos") })
		expect(scrape(), `finding="requests_failing",level="critical"} 0`, `{status="2xx"} 60`)
		expect(r.log.String(), `msg="problem over" finding=requests_failing`)
	})
}
