package admin

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// shardedRig has the shards eu and us, and routes by the parameter "region". The
// rig's own gate is eu's.
func shardedRig(t *testing.T) *rig {
	t.Helper()
	return newRig(t, middleware.Options{}, Options{
		Shards: []Shard{{Name: "eu"}, {Name: "us"}},
		Route: func(r *http.Request) (string, error) {
			if region := r.URL.Query().Get("region"); region != "" {
				return region, nil
			}
			return "", errors.New("it names no region")
		},
	})
}

func TestAChangeFallsOnTheShardThatItNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := shardedRig(t)
		r.expect("POST /api/pause", "", http.StatusBadRequest, "?upstream=NAME: this gate has eu, us")
		r.expect("POST /api/pause?upstream=asia", "", http.StatusNotFound, "this gate has eu, us")
		r.expect("GET /api/status?upstream=asia", "", http.StatusNotFound, "unknown_upstream")
		r.expect("POST /api/pause?upstream=US", "", http.StatusOK, `"name":"us"`)
		r.expect("GET /api/status?upstream=eu", "", http.StatusOK, `"paused":false`)
		r.expectLogged("upstream=us action=pause")

		time.Sleep(time.Second)
		synctest.Wait()
		status := get[Status](r, "/api/status")
		if status.Name != "us" || len(status.Upstreams) != 2 || status.Upstreams[0].Summary.Code != "clear" || status.Upstreams[1].Summary.Code != "paused" {
			t.Errorf("got %s and %+v, want the paused shard, and both listed", status.Name, status.Upstreams)
		}
		r.expect("GET /metrics", "", http.StatusOK, `gatekeeper_finding{finding="paused",level="warning",upstream="us"} 1`)
		r.expect("GET /metrics", "", http.StatusOK, `gatekeeper_finding{finding="paused",level="warning",upstream="eu"} 0`)
	})
}

func TestLoneShardNeedsNoName(t *testing.T) {
	r := newRig(t, middleware.Options{}, Options{})
	r.expect("HEAD /api/limits", "", http.StatusOK, "")
	r.expect("GET /api/limits/", "", http.StatusOK, `"initial":300`)
	r.expect("GET /api/limits?upstream=eu", "", http.StatusNotFound, "one upstream, which needs no name")
	r.expect("GET /metrics", "", http.StatusOK, `gatekeeper_responses_total{status="5xx"} 0`)
}
