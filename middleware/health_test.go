package middleware_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// failing answers with status the requests that match.
func failing(status int, match func(*http.Request) bool) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if match(r) {
			w.WriteHeader(status)
		}
		return match(r)
	}
}

func everything(*http.Request) bool { return true }

func isHealth(r *http.Request) bool { return r.URL.Path == "/v1/health" }

// watch runs Watch until the test ends.
func (r *rig) watch() {
	r.get("OPTIONS table=t") // which shows the gate that its handler takes any path
	go r.Watch(r.t.Context())
	synctest.Wait()
}

func TestAHealthCheckThatAlwaysFailsCannotKeepTheGateDown(t *testing.T) {
	for _, watched := range []bool{false, true} {
		for _, status := range []int{404, 500, 502, 503} {
			bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
				r.upstream.setIntercept(failing(status, func(req *http.Request) bool { return isHealth(req) || req.URL.Query().Get("table") == "sick" }))
				if watched {
					r.watch()
				}
				for range 3 {
					sick := r.start("table=sick&offset=-1")
					for _, c := range r.crowd(20, "table=t#&offset=-1") {
						if wantOutcome(t, "200", c); c.took > 200*time.Millisecond {
							t.Fatalf("with health at %d, a healthy shape took %v", status, c.took)
						}
					}
					wantOutcome(t, fmt.Sprint(status), sick)
					time.Sleep(5 * time.Second)
					equal(t, "upstream", r.Status().Upstream, protocol.Up)
				}
			})
		}
	}
}

func TestAHealthCheckThatWasOverruledIsBelievedOnceItPasses(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(failing(503, func(req *http.Request) bool { return isHealth(req) || req.URL.Query().Get("table") == "sick" }))
		slowest([]*call{r.start("table=sick&offset=-1"), r.start("table=t&offset=-1")})
		r.upstream.setIntercept(nil)
		time.Sleep(time.Minute)
		r.get("table=t&offset=-1")

		r.upstream.setIntercept(badGateway)
		c := r.start("table=u&offset=-1")
		time.Sleep(5 * time.Second)
		r.upstream.setIntercept(nil)
		wantOutcome(t, "200", c)
	})
}

func TestASubsetThatTheDatabaseTurnsAwayIsNotSentAgain(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.get("table=t&offset=-1")
		r.upstream.setIntercept(failing(503, func(req *http.Request) bool { return !isHealth(req) }))
		wantOutcome(t, "503", r.get("table=t&offset=now&subset__limit=1"))
		equal(t, "times sent", r.upstream.count("subset"), 1)
	})
}

func TestHealthIsNeverAskedWithAClientsHost(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.get("table=t&offset=-1")
		r.upstream.setIntercept(failing(503, func(req *http.Request) bool { return req.Host == "nowhere" }))
		wantOutcome(t, "503", r.get("table=u&offset=-1", func(req *http.Request) { req.Host = "nowhere" }))
		r.get("table=t&offset=-1")
		equalList(t, "permits", r.classes(), "initial", "initial", "existing")
		equal(t, "changes", len(r.changes), 0)
	})
}

func TestARouteIsCalledOnlyWithWhatItWasMountedFor(t *testing.T) {
	mounts := map[string]func(get, post http.Handler) http.Handler{
		"chi": func(get, post http.Handler) http.Handler {
			r := chi.NewRouter()
			r.Method(http.MethodGet, "/read", get)
			r.Method(http.MethodPost, "/write", post)
			return r
		},
		"ServeMux": func(get, post http.Handler) http.Handler {
			mux := http.NewServeMux()
			mux.Handle("GET /read", get)
			mux.Handle("POST /write", post)
			return mux
		},
	}
	for name, mount := range mounts {
		for _, p := range []protocol.Protocol{protocol.Electric(), protocol.Generic(), protocol.DurableStreams()} {
			bubble(t, middleware.Options{Protocol: p}, func(t *testing.T, r *rig) {
				route := func(line string, status int) http.Handler {
					return r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
						equal(t, name+": request", req.Method+" "+req.URL.Path, line)
						w.WriteHeader(status)
					}))
				}
				r.handler = mount(route("GET /read", 200), route("POST /write", 503))
				r.watch()
				equal(t, "status", r.get("POST /write?table=t&offset=now").Code, 503)
				time.Sleep(5 * time.Second)
				c := r.get("/read?table=t&offset=0_0&handle=h")
				wantOutcome(t, "200", c)
				equal(t, "time", c.took, 0)
			})
		}
	}
}

func TestHealthPath(t *testing.T) {
	for path, want := range map[string]int{"": 0, " /up?deep ": 1, "OFF": 0} {
		bubble(t, middleware.Options{HealthPath: path}, func(t *testing.T, r *rig) {
			r.upstream.setIntercept(failing(503, func(req *http.Request) bool { return req.URL.Query().Has("table") }))
			r.get("table=t&offset=-1")
			equal(t, "checks at the path", r.upstream.count("/up?deep"), want)
			equal(t, "checks at the protocol's", r.upstream.count("/v1/health"), map[string]int{"": 1}[path])
		})
	}
	if _, err := middleware.New(middleware.Options{HealthPath: "up"}); err == nil || !strings.Contains(err.Error(), "HealthPath") {
		t.Errorf("error = %v, want one that names HealthPath", err)
	}
}

func TestRealRequestsEndAnOutageWithoutAHealthCheck(t *testing.T) {
	bubble(t, middleware.Options{HealthPath: "off"}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(faulty(middleware.Unreachable))
		calls := r.crowd(50, "table=t#&offset=-1")
		time.Sleep(5*time.Second - time.Millisecond)
		equal(t, "requests in the outage", r.upstream.count(""), 50) // one, and then ten a second
		r.upstream.setIntercept(nil)
		wantOutcome(t, "200", calls...)
		equal(t, "time", calls[49].took, 5*time.Second)
	})
}

func TestAClientsOwnHealthRequestIsNeitherHeldNorRepeated(t *testing.T) {
	bubble(t, middleware.Options{HealthPath: "off"}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(faulty(middleware.Unreachable))
		wantOutcome(t, "502", r.get("/v1/health"), r.get("/v1/health"))
		equal(t, "times sent", r.upstream.count(""), 2)
	})
}

func TestWhateverARouterAnswersInAnOutageIsRiddenOut(t *testing.T) {
	for _, status := range []int{404, 500, 502, 503, 504, 521, 530} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			r.get("table=t&offset=-1")
			r.get("table=t&offset=0_0&handle=t-0&live") // with which the gate learns what health looks like
			r.upstream.setIntercept(failing(status, everything))
			reads := []*call{r.start("table=t&offset=0_0&handle=t-0"), r.start("table=new&offset=-1")}
			preflight, health := r.start("OPTIONS table=t"), r.get("/v1/health")
			time.Sleep(2 * time.Second)
			r.upstream.setIntercept(nil)
			wantOutcome(t, "200", reads...)
			wantOutcome(t, "204", preflight)
			wantOutcome(t, fmt.Sprint(status), health)
		})
	}
}

func TestAGateThatStartsWhileARouterHasNoRouteRidesThatOut(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.shapes["t"] = "t-0"
		r.upstream.setIntercept(failing(http.StatusNotFound, everything))
		r.watch()
		wantOutcome(t, "404", r.get("table=new&offset=-1")) // so far, the path may simply be wrong
		resuming := r.start("table=t&offset=0_0&handle=t-0")
		time.Sleep(time.Second)
		newcomer := r.start("table=new&offset=-1")
		time.Sleep(time.Second)
		r.upstream.setIntercept(nil)
		wantOutcome(t, "200", resuming, newcomer)
	})
}

func TestAnOutageThatEndsBeforeTheHealthCheckArrivesIsRiddenOut(t *testing.T) {
	for _, status := range []int{404, 502, 530} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			r.get("table=known&offset=-1")
			for _, table := range []string{"known", "unknown"} {
				r.upstream.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
					r.upstream.setIntercept(nil)
					w.WriteHeader(status)
					return true
				})
				wantOutcome(t, "200", r.get(fmt.Sprintf("table=%s&offset=0_0&handle=%[1]s-0", table)))
			}
		})
	}
}

func TestABodyIsSentAgainOnlyIfNoneOfItWasRead(t *testing.T) {
	for read, want := range map[int64]string{0: "200", 1: "503 initial upstream"} {
		bubble(t, middleware.Options{Protocol: protocol.Generic()}, func(t *testing.T, r *rig) {
			r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
				_, _ = io.CopyN(io.Discard, req.Body, read)
				req.Body.Close()
				return faulty(middleware.Unreachable)(w, req)
			})
			c := r.start("PUT /doc", withBody(strings.NewReader("text")))
			time.Sleep(time.Second)
			r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
				_, _ = io.Copy(w, req.Body)
				return true
			})
			if wantOutcome(t, want, c); read == 0 {
				equal(t, "body", c.Body.String(), "text")
			}
		})
	}
}

func withBody(body io.Reader) func(*http.Request) {
	return func(r *http.Request) { r.Body, r.ContentLength = io.NopCloser(body), -1 }
}

func TestWatchTellsTheTruthWhileIdleOrPaused(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.watch()
		r.Pause()
		for _, step := range []struct {
			intercept func(http.ResponseWriter, *http.Request) bool
			want      protocol.Health
		}{
			{faulty(middleware.Unreachable), protocol.Down},
			{nil, protocol.Up},
			{func(_ http.ResponseWriter, req *http.Request) bool { return !sleep(req, time.Hour) }, protocol.Down},
			{readOnly, protocol.ReadOnly},
		} {
			r.upstream.setIntercept(step.intercept)
			time.Sleep(6 * time.Second)
			equal(t, "upstream", r.Status().Upstream, step.want)
		}
	})
}

// readOnly makes the tables whose names start with "new" wait in vain.
func readOnly(w http.ResponseWriter, r *http.Request) bool {
	switch {
	case isHealth(r):
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprint(w, `{"status":"waiting"}`)
	case strings.HasPrefix(r.URL.Query().Get("table"), "new"):
		sleep(r, 5*time.Second)
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		return false
	}
	return true
}

func TestAReadOnlyUpstreamServesWhatExistsAndTheRestWaits(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(readOnly)
		waiting := r.crowd(90, "table=new#&offset=-1")
		for _, line := range []string{"table=a&offset=-1", "table=b&offset=0_0&handle=b-0"} {
			equal(t, "time for "+line, r.get(line).took, 0)
		}
		time.Sleep(12 * time.Second)
		equal(t, "times that each new shape was asked for", r.upstream.count("new"), 90)
		r.upstream.setIntercept(nil)
		wantOutcome(t, "200", waiting...)
	})
}

func TestAHealthHandlerThatIgnoresItsContextHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var checks atomic.Int32
		r := newRig(t, middleware.Options{Health: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			checks.Add(1)
			time.Sleep(10 * time.Minute)
		})})
		defer time.Sleep(10 * time.Minute)
		r.upstream.setIntercept(badGateway)
		c := r.start("table=t&offset=-1")
		r.upstream.setIntercept(nil)
		wantOutcome(t, "200", c)
		equal(t, "time for the request", c.took, 3100*time.Millisecond)

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		start := time.Now()
		equal(t, "error", r.Drain(ctx), nil)
		equal(t, "time for the drain", time.Since(start), 5*time.Second)
		equal(t, "checks", checks.Load(), 1)
	})
}
