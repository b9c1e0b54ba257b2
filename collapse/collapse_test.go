package collapse_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestIdenticalPollsShareOneRequestAndNothingIsKept(t *testing.T) {
	bubble(t, collapse.Options{}, public, func(t *testing.T, r *rig) {
		var clients []*client
		for i := range 500 {
			n := fmt.Sprint(i)
			clients = append(clients, r.start(poll, "Authorization: same",
				"traceparent: "+n, "tracestate: "+n, "X-Request-Id: "+n, "User-Agent: "+n, "X-Forwarded-For: "+n))
		}
		equal(t, "stats while parked", r.Stats(), collapse.Stats{Followers: 499, Misses: 1, CacheSize: 256 << 20})
		for _, c := range clients {
			equal(t, "body", c.body(), "call 1")
			equal(t, "header", c.Header().Get("Cache-Control"), "public, max-age=5")
		}
		equal(t, "stats afterwards", r.Stats(), collapse.Stats{Shared: 499, Misses: 1, SavedBytes: 499 * 6, CacheSize: 256 << 20})
		equal(t, "the next poll", r.start(poll, "Authorization: same").body(), "call 2")
	})
}

func TestRequestsThatDifferAreNeverCollapsed(t *testing.T) {
	bubble(t, collapse.Options{}, public, func(t *testing.T, r *rig) {
		const read = "/v1/shape?table=t&offset=-1"
		clients := []*client{
			r.start(poll), r.start(poll + "&offset=1_0"), r.start(poll + "&handle=i"), r.start(poll + "&secret=s"), r.start("http://other" + poll),
			r.start(poll, "Authorization: a"), r.start(poll, "Authorization: b"), r.start(poll, "Cookie: a"),
			r.start(poll, "Accept-Encoding: gzip"), r.start(poll, "If-None-Match: e"), r.start(poll, "Origin: o"),
			r.start(poll, "A: 1", "A: 2"), r.start(poll, "A: 1, 2"), r.start(poll, "A: "),
			r.start(poll, "X-Forwarded-User: a"), r.start(poll, "X-Forwarded-User: b"), r.start(poll, "X-Forwarded-Host: a"),
			r.start(poll, "Cf-Access-Jwt-Assertion: a"), r.start(poll + "&live=false"), r.start(read), r.start(read + "&where=a"),
		}
		for _, alone := range []string{
			poll + "&live_sse=true", read + "&subset__where=a", read + "&offset=now", poll + "&live=false&cursor=1", "/v1/health",
		} {
			clients = append(clients, r.start(alone), r.start(alone))
		}
		for i, c := range clients {
			equal(t, "body", c.body(), fmt.Sprint("call ", i+1))
		}
	})
}

func TestWhatIsShared(t *testing.T) {
	tests := []struct {
		header http.Header
		shared bool
	}{
		{http.Header{"Cache-Control": {"max-age=5", "PUBLIC"}, "Vary": {"Origin, Accept"}}, true},
		{http.Header{"Cache-Control": {"max-age=5"}}, false},
		{http.Header{"Cache-Control": {`public, private="x"`}}, false},
		{http.Header{"Cache-Control": {"public, no-store"}}, false},
		{http.Header{"Cache-Control": {"public"}, "Set-Cookie": {"a=b"}}, false},
		{http.Header{"Cache-Control": {"public"}, "Vary": {"*"}}, false},
		{http.Header{"Cache-Control": {"public"}, "Vary": {"Origin, user-agent"}}, false},
		{http.Header{"Cache-Control": {"public"}, "Vary": {"Tracestate"}}, true},
		{http.Header{"Cache-Control": {"public"}, "Vary": {"X-Forwarded-For"}}, false},
		{http.Header{"Cache-Control": {"public"}, "Trailer": {"Sum"}}, false},
		{http.Header{"Cache-Control": {"public"}, "Content-Length": {"99"}}, false},
	}
	for _, tt := range tests {
		answer := func(w http.ResponseWriter, call int32) {
			maps.Copy(w.Header(), tt.header)
			fmt.Fprint(w, "call ", call)
		}
		bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
			leader, follower := r.start(poll, "User-Agent: a"), r.start(poll, "User-Agent: b")
			equal(t, "the leader's body", leader.body(), "call 1")
			equal(t, fmt.Sprint("shared with ", tt.header), follower.body() == "call 1", tt.shared)
		})
	}
}

func TestOneOddAnswerEndsSharingOnlyUntilTheNext(t *testing.T) {
	for name, odd := range map[string]http.Header{
		"private": {"Cache-Control": {"private"}},
		"cookie":  {"Cache-Control": {"public"}, "Set-Cookie": {"a=b"}},
		"vary":    {"Cache-Control": {"public"}, "Vary": {"User-Agent"}},
	} {
		answer := func(w http.ResponseWriter, call int32) {
			if call == 1 {
				maps.Copy(w.Header(), odd)
				w.WriteHeader(http.StatusOK)
				return
			}
			public(w, call)
		}
		bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
			r.get(poll)
			for _, want := range []int{0, 1} {
				a, b := r.start(poll, "User-Agent: a"), r.start(poll, "User-Agent: b")
				equal(t, name+": followers", r.Stats().Followers, want)
				a.body()
				b.body()
			}
		})
	}
}

func TestHeadersFromFurtherOutStayWithTheirClient(t *testing.T) {
	bubble(t, collapse.Options{}, public, func(t *testing.T, r *rig) {
		inner := r.handler
		r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if id := req.Header.Get("X-Request-Id"); id != "" {
				w.Header().Set("Set-Cookie", "session="+id)
			}
			inner.ServeHTTP(w, req)
		})
		r.start(poll, "X-Request-Id: leader")
		for c, want := range map[*client]string{r.start(poll, "X-Request-Id: own"): "[session=own]", r.start(poll): "[]"} {
			equal(t, "body", c.body(), "call 1")
			equal(t, "cookies", fmt.Sprint(c.Header()["Set-Cookie"]), want)
		}
	})
}

func TestPollEndsOnlyWhenAllHaveLeft(t *testing.T) {
	bubble(t, collapse.Options{}, public, func(t *testing.T, r *rig) {
		a, b := r.start(poll), r.start(poll)
		a.hangUp()
		synctest.Wait()
		c := r.start(poll)
		equal(t, "bodies", b.body()+c.body(), "call 1call 1")

		a, b = r.start(poll), r.start(poll)
		a.hangUp()
		b.hangUp()
		synctest.Wait()
		equal(t, "canceled", r.canceled.Load(), 1)
		equal(t, "a newcomer's body", r.start(poll).body(), "call 3")
	})
}

func TestStalledClientsHoldUpNobody(t *testing.T) {
	bubble(t, collapse.Options{}, public, func(t *testing.T, r *rig) {
		start, clients := time.Now(), []*client{r.start(poll), r.start(poll), r.start(poll)}
		clients[0].stalls.Store(true)
		clients[1].stalls.Store(true)
		equal(t, "body", clients[2].body(), "call 1")
		equal(t, "time for the sound client", time.Since(start), time.Second)
		for _, c := range clients[:2] {
			c.body()
			equal(t, "cut", c.aborted, true)
		}
		if took := time.Since(start); took < 31*time.Second || took > 39*time.Second {
			t.Errorf("the others were cut after %v, want 30s after the answer, and at most a quarter more", took)
		}
	})
}

func TestNobodyGetsAFragment(t *testing.T) {
	answer := func(w http.ResponseWriter, call int32) {
		if public(w, call); call == 1 {
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
	}
	bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
		leader, follower := r.start(poll), r.start(poll)
		equal(t, "the follower's body", follower.body(), "call 2")
		equal(t, "the leader's body", leader.body(), "")
		equal(t, "the leader was cut", leader.aborted, true)
	})
}

func TestPastTheLimitsNothingIsLost(t *testing.T) {
	big := strings.Repeat("0123456789abcdef", 1<<16)
	answer := func(w http.ResponseWriter, call int32) {
		public(w, call)
		fmt.Fprint(w, big)
	}
	bubble(t, collapse.Options{MaxFollowers: 1, CacheSize: 1 << 20}, answer, func(t *testing.T, r *rig) {
		leader, follower, surplus := r.start(poll), r.start(poll), r.start(poll)
		equal(t, "the leader's body", leader.body(), "call 1"+big)
		equal(t, "the body of one too many", surplus.body(), "call 2"+big)
		equal(t, "the follower's body", follower.body(), "call 3"+big)
	})
}

func TestFollowersOfARefusedLeaderDoNotWaitTwice(t *testing.T) {
	for _, target := range []string{poll, snapshot} {
		bubble(t, collapse.Options{}, public, func(t *testing.T, r *rig) {
			limits := admission.DefaultLimits()
			limits.MaxWait = 20 * time.Second
			r.gated(middleware.Options{Limits: limits}, http.NotFoundHandler()).Pause()
			clients := []*client{r.start(target), r.start(target)}
			time.Sleep(5 * time.Second)
			for _, c := range append(clients, r.start(target)) {
				equal(t, "refused for a timeout", strings.Contains(c.body(), `"reason":"timeout"`), true)
				equal(t, "time", c.took, 20*time.Second)
			}
		})
	}
}

func FuzzOnlyPublicIsShared(f *testing.F) {
	f.Add("public, max-age=5")
	f.Add(`ext="a, public, b", max-age=5`)
	f.Fuzz(func(t *testing.T, cacheControl string) {
		answer := func(w http.ResponseWriter, call int32) {
			w.Header().Set("Cache-Control", cacheControl)
			fmt.Fprint(w, call)
		}
		bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
			var unquoted strings.Builder
			for i, part := range strings.Split(strings.ToLower(cacheControl), `"`) {
				if i%2 == 0 {
					unquoted.WriteString(part)
				}
			}
			if a, b := r.start(poll), r.start(poll); a.body() == b.body() && !strings.Contains(unquoted.String(), "public") {
				t.Errorf("shared under %q", cacheControl)
			}
		})
	})
}
