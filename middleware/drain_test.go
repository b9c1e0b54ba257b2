package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestDrainEndsWhatWouldNeverEnd(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.get("table=known&offset=-1")
		r.upstream.snapshot = 3 * time.Second
		poll := r.start("table=known&offset=0_0&handle=known-0&live")
		creation := r.start("table=a&offset=-1")
		waiters := []*call{r.start("table=a&offset=-1"), r.start("table=b&offset=-1")}

		equal(t, "error", r.Drain(t.Context()), nil)
		wantOutcome(t, "200", creation)
		wantOutcome(t, "503 existing draining", poll, r.get("table=known&offset=-1"))
		wantOutcome(t, "503 initial draining", append(waiters, r.get("table=c&offset=-1"))...)
		equal(t, "time for the poll and the waiters", poll.took+waiters[0].took+waiters[1].took, 0)
	})
}

func TestDrainLetsARequestFollowItsProbe(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.snapshot = time.Second
		read, poll := r.start("table=a&offset=0_0&handle=a-0"), r.start("table=b&offset=0_0&handle=b-0&live")
		equal(t, "error", r.Drain(t.Context()), nil)
		wantOutcome(t, "200", read)
		wantOutcome(t, "503 existing draining", poll)
	})
}

func TestDrainEndsAStreamWhereItsClientCanResume(t *testing.T) {
	const (
		row      = `data: {"value":{"control":"up-to-date"},"headers":{"operation":"insert"}}` + "\n\n"
		upToDate = `data: {"headers":{"global_last_seen_lsn":"2","control":"up-to-date"}}` + "\n\n"
		data     = "event: data\ndata: 1\n\n"
		control  = "event: control\ndata: {}\n\n"
	)
	generic, electric, streams := protocol.Generic(), protocol.Electric(), protocol.DurableStreams()
	tests := map[string]struct {
		protocol protocol.Protocol
		offset   string // that the answer names
		writes   []string
		want     string
	}{
		"before any event":   {generic, "", []string{"", "data: 1\n\n"}, ""},
		"between two":        {generic, "", []string{"data: 1\r\n\r\n", "data: 2\n\n"}, "data: 1\r\n\r\n"},
		"within one":         {generic, "", []string{"data: 1\n\ndata: 2\n", "data: 3\n\ndata: 4\n\n"}, "data: 1\n\ndata: 2\ndata: 3\n\n"},
		"within its newline": {generic, "", []string{"data: 1\r\n\r", "\ndata: 2"}, "data: 1\r\n\r\n"},

		"a quiet shape":             {electric, "1_0", []string{"", row}, ""},
		"a client ahead of the log": {electric, "0_inf", []string{"", row}, ""},
		"before a backlog":          {electric, "2_0", []string{"", row + row + upToDate + row}, row + row + upToDate},
		"within a backlog":          {electric, "2_0", []string{row, row, upToDate, row}, row + row + upToDate},
		"a backlog with comments":   {electric, "2_0", []string{"", ": ping\n\n" + row, ": ping\n\n", upToDate}, ": ping\n\n" + row + ": ping\n\n" + upToDate},
		"before a stream's offset":  {streams, "", []string{data, control + data}, data + control},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			bubble(t, middleware.Options{Protocol: tt.protocol}, func(t *testing.T, r *rig) {
				r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
					w.Header().Set("Electric-Offset", tt.offset)
					for _, text := range tt.writes {
						fmt.Fprint(w, text)
						sleep(req, time.Second)
					}
					<-req.Context().Done()
					panic(http.ErrAbortHandler) // as a proxy does
				}))
				c := r.start("table=t&offset=1_0")
				equal(t, "error", r.Drain(t.Context()), nil)
				wantOutcome(t, "200", c)
				equal(t, "body", c.Body.String(), tt.want)
			})
		})
	}
}

func TestDrainCutsWhatOutlastsItsContext(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(trickle)
		download := r.start("table=slow&offset=-1")
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		equal(t, "timed out", errors.Is(r.Drain(ctx), context.DeadlineExceeded), true)
		equal(t, "end", download.wait().panicked, http.ErrAbortHandler.Error())
		equal(t, "time", download.took, 20*time.Second)
	})
}

func TestThePermitsThatADrainCutsGoToNoWaiter(t *testing.T) {
	for range 20 {
		bubble(t, fixed(1), func(t *testing.T, r *rig) {
			calls := r.crowd(200, "table=stuck&where=#&offset=-1")
			now, cancel := context.WithCancel(t.Context())
			cancel()
			_ = r.Drain(now) // it reports the cut
			equal(t, "time for the last", slowest(calls), 0)
			equal(t, "requests upstream", r.upstream.count("stuck"), 1)
		})
	}
}
