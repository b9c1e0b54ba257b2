package middleware_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const livePoll = "table=t&offset=3_0&handle=t-0&live&cursor="

// deny has the upstream answer every request that has a token with status.
func (r *rig) deny(status int) {
	r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
		if req.Header.Get("Authorization") == "" {
			return false
		}
		sleep(req, 50*time.Millisecond)
		w.WriteHeader(status)
		return true
	})
}

// held sends a request with a token, and keeps it at the gate for a while.
func (r *rig) held(line, token string) *call {
	r.Pause()
	c := r.start(line, header("Authorization", token), header("Origin", "https://app.example"))
	time.Sleep(10 * time.Second)
	r.Resume()
	return c.wait()
}

func TestAHeldPollThatIsDeniedEndsWithAnEmptyAnswer(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		for _, known := range []bool{false, true} {
			bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
				if known {
					r.get("table=t&offset=-1")
				}
				r.deny(status)
				c := r.held(livePoll+"7", "old")
				wantOutcome(t, "200", c)
				equal(t, "body", c.Body.String(), "[]")
				for name, want := range map[string]string{
					"Electric-Handle": "t-0", "Electric-Offset": "3_0", "Cache-Control": "no-store", "Access-Control-Allow-Origin": "https://app.example",
				} {
					equal(t, name, c.Header().Get(name), want)
				}
				equal(t, "says up to date", c.Header()["Electric-Up-To-Date"] != nil, false)

				next := livePoll + c.Header().Get("Electric-Cursor")
				equal(t, "status with the same token again", r.held(next, "old").Code, status)
				equal(t, "status with another", r.held(next, "newer").Code, http.StatusOK)
			})
		}
	}
}

func TestATokenThatExpiresWhileItsProbeIsLostIsRenewed(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
			r.deny(http.StatusUnauthorized)
			<-req.Context().Done()
			panic(http.ErrAbortHandler)
		})
		c := r.get(livePoll, header("Authorization", "old"))
		wantOutcome(t, "200", c)
		equal(t, "body", c.Body.String(), "[]")
	})
}

func TestEveryOtherDenialIsPassedOn(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.deny(http.StatusUnauthorized)
		wantOutcome(t, "401", r.get(livePoll, header("Authorization", "a")))
		r.get("table=t&offset=-1")
		wantOutcome(t, "401", r.get(livePoll, header("Authorization", "a")), r.held("table=t&offset=-1", "a"), r.held("table=t&offset=3_0&handle=t-0", "a"))
	})
}

func TestAHeldStreamThatIsDeniedEndsWithNoEvent(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.deny(http.StatusUnauthorized)
		c := r.held(livePoll+"&live_sse=true", "old")
		wantOutcome(t, "200", c)
		equal(t, "type and body", c.Header().Get("Content-Type")+c.Body.String(), "text/event-stream")
	})
}

func TestABacklogOfExpiredPollsIsNotSentOneByOne(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.deny(http.StatusUnauthorized)
		r.Pause()
		var calls []*call
		for i := range 1000 {
			calls = append(calls, r.start("table=t"+strings.Repeat("t", i%3)+"&offset=3_0&handle=h&live&where="+time.Duration(i).String(), header("Authorization", "old")))
		}
		time.Sleep(10 * time.Second)
		r.Resume()
		wantOutcome(t, "200", calls...)
		equal(t, "time", slowest(calls), 10*time.Second+50*time.Millisecond)
	})
}
