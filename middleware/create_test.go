package middleware_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestFirstRequestsShareOneCreation(t *testing.T) {
	for line, want := range map[string]string{"table=t&offset=-1": "200", "table=t&offset=0_0&handle=dead": "409"} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			r.upstream.snapshot = time.Second
			calls := r.crowd(1000, line)
			equal(t, "followers", r.initial().Followers, 999)
			wantOutcome(t, want, calls...)
			equal(t, "initial permits", strings.Count(strings.Join(r.classes(), " "), "initial"), 1)
		})
	}
}

func TestLeaderWithAWrongSecretHarmsNobody(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		leader := r.start("table=t&offset=0_0&handle=dead&secret=wrong")
		wantOutcome(t, "200", r.crowd(100, "table=t&offset=-1")...)
		wantOutcome(t, "401", leader)
	})
}

func TestRejectedShapeIsNotServedOneAtATime(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		start := time.Now()
		wantOutcome(t, "400", r.crowd(1000, "table=bad&offset=-1")...)
		equal(t, "time for all", time.Since(start), (2+63)*10*time.Millisecond) // two alone, then 16 at once
	})
}

func TestFailedProbeRefusesTheClient(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		wantOutcome(t, "503 initial upstream", r.get("table=broken&offset=0_0&handle=h"))
		equal(t, "requests of the client's own", r.upstream.count("offset=0_0"), 0)
	})
}

func TestRequestsThatHangHoldUpTheirShapeOnlyBriefly(t *testing.T) {
	for _, line := range []string{"table=t&offset=-1", "table=t&offset=0_0&handle=t-0"} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
				return req.URL.Query().Has("secret") && !sleep(req, time.Hour)
			})
			hung := r.crowd(10, line+"&secret=#")
			time.Sleep(6 * time.Second)
			sound := r.crowd(5, line)
			wantOutcome(t, "200", sound...)
			equal(t, "time for the others", slowest(sound), 4*time.Second)
			slowest(hung)
		})
	}
}

func TestAReadOfTheNewLogNeedNotRepeatItsHandle(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool { return req.URL.Query().Get("handle") == "t-0" })
		wantOutcome(t, "409", r.get("table=t&offset=0_0&handle=dead"))
		equal(t, "shapes that are ready", r.Status().Shapes, 1)
	})
}

func TestASnapshotThatFailedIsFoundOutBeforeItsShapeIsRemoved(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
			w.Header().Set("Electric-Handle", "failed")
			w.Header().Set("Electric-Offset", "0_inf")
			if req.URL.Query().Get("offset") != "now" {
				w.WriteHeader(http.StatusInternalServerError)
			}
			return true
		})
		wantOutcome(t, "503 initial upstream", r.get("table=t&offset=0_0&handle=dead"))
		equal(t, "shapes that are ready", r.Status().Shapes, 0)
		equal(t, "reads of the new log", r.upstream.count("offset=0_inf"), 1)
	})
}

func TestProbeAsksOnlyWhetherTheShapeExists(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		var seen []string
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
			query := strings.Replace(req.URL.RawQuery, "cache-buster="+req.URL.Query().Get("cache-buster"), "cache-buster", 1)
			seen = append(seen, fmt.Sprint(req.Method, " ", query, " ", req.Header))
			return false
		})
		r.get("POST table=t&offset=0_0&handle=t-0", header("Authorization", "a"), header("If-None-Match", "e"))
		equalList(t, "requests", seen,
			"GET table=t&cache-buster&offset=now&handle=t-0 map[Authorization:[a]]",
			"POST table=t&offset=0_0&handle=t-0 map[Authorization:[a] If-None-Match:[e]]")
	})
}

func TestCreationKeepsItsPermitWhenItsClientLeaves(t *testing.T) {
	for _, line := range []string{"table=a&offset=-1", "table=a&offset=0_0&handle=dead"} {
		bubble(t, fixed(1), func(t *testing.T, r *rig) {
			r.upstream.snapshot = time.Second
			r.start(line).hangUp()
			equal(t, "time for the next creation", r.get("table=b&offset=-1").took, 2*time.Second)
			r.get("table=a&offset=-1")
			equalList(t, "permits", r.classes(), "initial", "initial", "existing")
		})
	}
}

func TestOneClientCannotStarveAnother(t *testing.T) {
	other := func(r *http.Request) { r.RemoteAddr = "192.0.2.99:1" }
	for _, table := range []string{"own", "t49"} {
		bubble(t, fixed(1), func(t *testing.T, r *rig) {
			r.upstream.snapshot = 100 * time.Millisecond
			greedy := r.crowd(50, "table=t#&offset=-1")
			equal(t, "time for "+table, r.get("table="+table+"&offset=-1", other).took, 200*time.Millisecond)
			wantOutcome(t, "200", greedy...)
		})
	}
}

func TestBackgroundWaitsBehindClientsWithoutLimit(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.upstream.snapshot = 15 * time.Second
		r.start("table=a&offset=-1")
		warming := r.start("table=b&offset=-1", func(req *http.Request) { *req = *req.WithContext(middleware.Background(req.Context())) })
		equal(t, "waiters, and those in the background", fmt.Sprint(r.initial().Waiters, r.initial().Background), "0 1")
		equal(t, "time for a client", r.get("table=c&offset=-1").took, 30*time.Second)
		wantOutcome(t, "200", warming)
		equal(t, "time in the background", warming.took, 45*time.Second)
	})
}

type policy func(middleware.Creation) (func(middleware.Outcome), bool)

func (p policy) Admit(c middleware.Creation) (func(middleware.Outcome), bool) { return p(c) }

func TestPolicySeesOnlyCreations(t *testing.T) {
	var heard []string
	opts := middleware.Options{Policy: policy(func(c middleware.Creation) (func(middleware.Outcome), bool) {
		return func(o middleware.Outcome) { heard = append(heard, fmt.Sprint(c.Client, " ", c.Name, " ", o)) }, c.Name != "denied"
	})}
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.upstream.snapshot = time.Second
		wantOutcome(t, "200", r.crowd(5, "table=t&offset=-1")...)
		wantOutcome(t, "500", r.get("table=broken&offset=-1"))
		wantOutcome(t, "429 initial quarantined", r.get("table=denied&offset=-1"))
		equal(t, "denied requests upstream", r.upstream.count("denied"), 0)
		equalList(t, "outcomes", heard, "192.0.2.1 t {200 true false}", "192.0.2.1 broken {500 false false}")
	})
}

func TestPanicBeforeThePermitReleasesNothing(t *testing.T) {
	opts := fixed(1)
	opts.Policy = policy(func(c middleware.Creation) (func(middleware.Outcome), bool) {
		if c.Request.URL.Query().Has("secret") {
			panic("policy")
		}
		return nil, true
	})
	bubble(t, opts, func(t *testing.T, r *rig) {
		equal(t, "panic", r.get("table=t&offset=-1&secret=s").panicked, "policy")
		equalList(t, "releases", r.reasons())
		wantOutcome(t, "200", r.get("table=t&offset=-1"))
	})
}

func TestALostCreationHoldsUpItsFollowersOnlyBriefly(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
			return req.UserAgent() == "lost" && !sleep(req, time.Hour)
		})
		lost := r.start("table=t&offset=-1", header("User-Agent", "lost"))
		followers := r.crowd(3, "table=t&offset=-1")
		wantOutcome(t, "200", followers...)
		equal(t, "their time", slowest(followers), 5*time.Second)
		equalList(t, "permits", r.classes(), "initial", "existing", "existing", "existing")
		wantOutcome(t, "504", lost)
	})
}

func TestADeletedShapeNeedsAPermitHoweverItWasNamed(t *testing.T) {
	for _, query := range []string{"table=t&where=a", "handle=t-0", "table=t&handle=t-0", "table=public.t&where=a"} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			r.get("table=t&where=a&offset=-1")
			r.get("table=u&offset=-1")
			r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
				if req.Method == http.MethodDelete && !req.URL.Query().Has("handle") {
					w.Header().Set("Electric-Handle", "t-0")
				}
				return false
			})
			r.get("DELETE " + query)
			r.get("table=t&where=a&offset=-1")
			r.get("table=t&where=a&offset=-1")
			r.get("table=u&offset=-1")
			equalList(t, "permits after DELETE "+query, r.classes()[2:], "initial", "existing", "existing")
		})
	}
}

func TestAProbeThatIsLostOrStallsStrandsNobody(t *testing.T) {
	for name, want := range map[string]time.Duration{"lost": 5 * time.Second, "stalls": time.Second} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
				if r.upstream.count("offset=now") > 1 || !strings.Contains(req.URL.RawQuery, "offset=now") {
					return false
				}
				if name == "stalls" {
					w.Header().Set("Electric-Handle", "t-0")
					w.WriteHeader(http.StatusOK)
				}
				<-req.Context().Done()
				panic(http.ErrAbortHandler)
			})
			c := r.get("table=t&offset=0_0&handle=t-0")
			equal(t, name+": outcome and time", fmt.Sprint(c.outcome(), c.took), fmt.Sprint("200", want))
		})
	}
}
