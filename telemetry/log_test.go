package telemetry

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func logged(t *testing.T, opts middleware.Options) (r *rig, log *logBuffer, stop func()) {
	t.Helper()
	r, log = newRig(t, opts), new(logBuffer)
	stop = Log(r.Gate, log.logger())
	t.Cleanup(stop)
	return r, log, stop
}

func nextInterval() {
	time.Sleep(summaryInterval)
	synctest.Wait()
}

func TestStormOfRefusalsIsOneRecordAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log, stop := logged(t, middleware.Options{Limits: admission.Limits{Existing: 1}})
		r.get("/ready/hold")
		for range 1000 {
			r.get("/ready")
		}
		log.expect(t)

		nextInterval()
		log.expect(t, "level=WARN|msg=requests refused|count=1000|existing_full=1000")
		nextInterval()
		log.expect(t)

		r.get("/ready")
		stop()
		log.expect(t, "msg=requests refused|count=1")
	})
}

func TestDryRunRefusalsLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log, _ := logged(t, middleware.Options{DryRun: true, Limits: admission.Limits{Existing: 1}})
		r.get("/ready/hold")
		r.get("/ready")
		nextInterval()
		log.expect(t, "level=INFO|msg=requests would have been refused|count=1")
	})
}

func TestLevelFollowsWhatWasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log, _ := logged(t, middleware.Options{})
		r.get("/ready")
		r.get("/ready/hold")()
		log.expect(t)

		r.get("/ready/hold")
		r.End(r.Permits()[0].ID)
		synctest.Wait()
		log.expect(t, "level=WARN|msg=response lost|cut=operator")

		r.get("/ready/panic?secret=hunter2")
		if strings.Contains(log.String(), "hunter2") {
			t.Errorf("the log holds a query value: %s", log)
		}
		log.expect(t, "level=ERROR|msg=response lost|reason=panic|class=existing|shape=/ready/panic")

		r.get("/ready/broken")
		log.expect(t, "level=ERROR|msg=response lost|reason=error|status=500")
	})
}

func TestStormOfLossesIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log, _ := logged(t, middleware.Options{})
		for range 2 {
			for range 100 {
				r.get("/ready/panic")
			}
			nextInterval()
			own := slices.Repeat([]string{"msg=response lost"}, maxLossRecords)
			log.expect(t, append(own, "level=ERROR|msg=more responses lost|count=95")...)
		}
	})
}

func TestLossNamesItsPermitsSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spans := tracetest.NewSpanRecorder()
		r, log, _ := logged(t, middleware.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
		r.get("/ready/panic")
		ended := spans.Ended()
		permit := ended[len(ended)-1].SpanContext()
		log.expect(t, "trace_id="+permit.TraceID().String()+"|span_id="+permit.SpanID().String())
	})
}

func TestChangesAreLoggedUntilStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log, stop := logged(t, middleware.Options{})
		limits := admission.DefaultLimits()
		limits.Initial = 50
		if err := r.SetLimits(limits); err != nil {
			t.Fatal(err)
		}
		r.Pause()
		r.StartEpoch("operator")
		log.expect(t, "level=INFO|msg=limits changed|initial=50|max_wait=40s", "level=INFO|paused=true", "level=WARN|cause=operator")

		stop()
		r.Resume()
		log.expect(t)
	})
}
