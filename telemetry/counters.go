package telemetry

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// The histograms' bounds, in seconds. A wait ends at MaxWait, 40 s by default.
// A permit is held for 20 s by a long poll, and for hours by a stream.
var (
	waitBuckets = []float64{.001, .01, .05, .1, .25, .5, 1, 2.5, 5, 10, 15, 20, 30, 60}
	holdBuckets = []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 25, 65, 125, 600, 3600}
)

// counters is the observer that counts events. Looking a series up by its
// labels takes a lock, so those that every request touches are resolved once.
type counters struct {
	collectors []prometheus.Collector

	classes []classCounters // by admission.Class
	cuts    *prometheus.CounterVec
	epochs  *prometheus.CounterVec
}

type classCounters struct {
	admitted, sent, wouldWait prometheus.Counter
	refused, wouldRefuse      []prometheus.Counter // by middleware.Reason
	released                  []prometheus.Counter // by middleware.ReleaseReason
	wait, hold                prometheus.Observer
}

func newCounters() *counters {
	c := new(counters)
	var (
		admitted    = c.counter("admitted_total", "Permits granted.", "class")
		refused     = c.counter("refused_total", "Requests refused.", "class", "reason")
		released    = c.counter("permits_released_total", "Permits released, by how the exchange ended.", "class", "reason")
		sent        = c.counter("sent_bytes_total", "Body bytes sent under a permit, counted at its release.", "class")
		wouldWait   = c.counter("dry_run_waits_total", "Requests that a dry run would have made wait.", "class")
		wouldRefuse = c.counter("dry_run_refusals_total", "Requests that a dry run would have refused.", "class", "reason")
		wait        = c.histogram("permit_wait_seconds", "Time that admitted requests waited.", waitBuckets)
		hold        = c.histogram("permit_hold_seconds", "Time from the grant of a permit to its release.", holdBuckets)
	)
	for _, class := range admission.Classes() {
		name := class.String()
		c.classes = append(c.classes, classCounters{
			admitted:    admitted.WithLabelValues(name),
			sent:        sent.WithLabelValues(name),
			wouldWait:   wouldWait.WithLabelValues(name),
			refused:     byReason(refused, name, middleware.Reasons()),
			wouldRefuse: byReason(wouldRefuse, name, middleware.Reasons()),
			released:    byReason(released, name, middleware.ReleaseReasons()),
			wait:        wait.WithLabelValues(name),
			hold:        hold.WithLabelValues(name),
		})
	}

	// A series that is born at 1 hides its first event from increase().
	c.cuts = c.counter("permits_cut_total", "Exchanges that the gate itself ended.", "cause")
	for _, cause := range []middleware.CutCause{
		middleware.CutStalled, middleware.CutTimeout, middleware.CutRecalled, middleware.CutOperator, middleware.CutDraining,
	} {
		c.cuts.WithLabelValues(string(cause))
	}
	c.epochs = c.counter("epochs_total", "Epochs started: times the upstream may have lost its shapes.", "cause")
	for _, cause := range []middleware.EpochCause{
		middleware.CauseUnreachable, middleware.CauseUnhealthy, middleware.CauseSurprises,
		"operator", "fleet", "witnesses", // those of the gatekeeper command
	} {
		c.epochs.WithLabelValues(string(cause))
	}
	return c
}

func (c *counters) Admitted(_ *http.Request, p middleware.Permit) {
	class := &c.classes[p.Class]
	class.admitted.Inc()
	class.wait.Observe(p.Waited.Seconds())
	if p.WouldWait {
		class.wouldWait.Inc()
	}
}

func (c *counters) Released(_ *http.Request, p middleware.Release) {
	class := &c.classes[p.Class]
	class.released[p.Reason].Inc()
	class.sent.Add(float64(p.Bytes))
	class.hold.Observe(p.Held.Seconds())
	if p.Cut != "" {
		c.cuts.WithLabelValues(string(p.Cut)).Inc()
	}
}

func (c *counters) Refused(_ *http.Request, f middleware.Refusal) {
	class := &c.classes[f.Class]
	if f.DryRun {
		class.wouldRefuse[f.Reason].Inc()
		return
	}
	class.refused[f.Reason].Inc()
}

func (c *counters) Changed(change middleware.Change) {
	if change.Kind == middleware.EpochChanged {
		c.epochs.WithLabelValues(string(change.Status.EpochCause)).Inc()
	}
}

func (c *counters) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vec := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
	c.collectors = append(c.collectors, vec)
	return vec
}

func (c *counters) histogram(name, help string, buckets []float64) *prometheus.HistogramVec {
	opts := prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets}
	vec := prometheus.NewHistogramVec(opts, []string{"class"})
	c.collectors = append(c.collectors, vec)
	return vec
}

// byReason resolves a class's counter for each reason, in the reasons' order.
func byReason[R fmt.Stringer](vec *prometheus.CounterVec, class string, reasons []R) []prometheus.Counter {
	children := make([]prometheus.Counter, len(reasons))
	for i, reason := range reasons {
		children[i] = vec.WithLabelValues(class, reason.String())
	}
	return children
}
