package middleware

import (
	"context"
	"net/http"
	"testing"

	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestDecide(t *testing.T) {
	var (
		ok, unavailable = protocol.Answer{Status: 200}, protocol.Answer{Status: 503}
		busy            = protocol.Lesson{Verdict: protocol.Busy}
		abort           = refused(http.ErrAbortHandler)
	)
	ended := func(cause CutCause) response.Progress { return response.Progress{Cause: string(cause)} }
	tests := map[string]struct {
		outcome
		repeatable, once decision
	}{
		"a whole answer":           {outcome{sent: response.Progress{Status: 200}}, decision{}, decision{}},
		"an answer that is held":   {outcome{answer: unavailable}, decision{}, decision{}},
		"a cut body":               {outcome{sent: response.Progress{Status: 200}, aborted: true, fault: Cut}, abort, abort},
		"a severed body":           {outcome{sent: response.Progress{Status: 200, Cause: "stalled", Severed: true}}, abort, abort},
		"a stream between events":  {outcome{sent: response.Progress{Status: 200, Cause: "draining"}, aborted: true}, decision{}, decision{}},
		"an abort with no answer":  {outcome{aborted: true}, abort, abort},
		"a recall":                 {outcome{sent: ended(CutRecalled), err: context.Canceled}, decision{step: resolveAgain}, decision{step: resolveAgain}},
		"a drain":                  {outcome{sent: ended(CutDraining)}, refused(refusal(Draining)), refused(refusal(Draining))},
		"an operator":              {outcome{sent: ended(CutOperator)}, refused(errEnded), refused(errEnded)},
		"no headers in time":       {outcome{sent: ended(CutTimeout)}, refused(errTimeout), refused(errTimeout)},
		"the proxy's own timeout":  {outcome{fault: TimedOut}, refused(errTimeout), refused(errTimeout)},
		"a client that has left":   {outcome{err: context.Canceled, fault: Cut}, refused(context.Canceled), refused(context.Canceled)},
		"a failed dial":            {outcome{fault: Unreachable}, decision{step: resolveAgain}, refused(refusal(Upstream))},
		"a stale connection":       {outcome{fault: Stale}, decision{step: resend}, refused(refusal(Upstream))},
		"the same in a restart":    {outcome{fault: Stale, outage: true}, decision{step: resolveAgain}, refused(refusal(Upstream))},
		"no descriptor":            {outcome{fault: Exhausted}, decision{step: backOff}, refused(refusal(Full))},
		"the upstream's own limit": {outcome{answer: unavailable, lesson: busy}, decision{step: backOff}, decision{}},
		"a balancer's outage":      {outcome{answer: unavailable, outage: true}, decision{step: resolveAgain}, decision{}},
		"a read-only upstream":     {outcome{answer: unavailable, readOnly: true}, decision{step: resolveAgain}, decision{}},
		"an expired handle":        {outcome{answer: ok, expired: true, aborted: true}, decision{step: resend}, refused(refusal(Upstream))},
	}
	for name, tt := range tests {
		for repeatable, want := range map[bool]decision{true: tt.repeatable, false: tt.once} {
			if tt.outcome.repeatable = repeatable; decide(&tt.outcome) != want {
				t.Errorf("%s, repeatable %t: %v, want %v", name, repeatable, decide(&tt.outcome), want)
			}
		}
	}
}
