package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

type electric struct{ *sim.Electric }

func (e electric) sibling() upstream { return electric{e.Sibling()} }

func newElectric() upstream {
	return electric{sim.New(sim.Options{
		Secret:   secret,
		LongPoll: longPoll,
		SnapshotOf: func(s sim.Shape) sim.Snapshot {
			return sim.Snapshot{Time: creationTime, FirstRow: creationTime / 2, Subset: creationTime / 4, Bytes: sizeOf(s.Table)}
		},
	})}
}

// A shapeScript follows a shape by long polls and streams, and asks for subsets.
type shapeScript struct {
	table, handle, offset, cursor string
	upToDate                      bool
	expired                       string // the handle that the last 409 ended
}

func (s *shapeScript) open(table string) { *s = shapeScript{table: table, offset: "-1"} }

func (s *shapeScript) next(random *rand.Rand) (method, target, body string) {
	method = http.MethodGet
	query := url.Values{"table": {s.table}, "offset": {s.offset}, "handle": {s.handle}, "secret": {secret}}
	if s.expired != "" {
		query.Set("expired_handle", s.expired)
	}
	switch n := random.IntN(10); {
	case !s.upToDate:
	case n == 0:
		method, body = http.MethodPost, fmt.Sprintf(`{"where":"id = %d"}`, random.IntN(1000))
	case n == 1:
		query.Set("live_sse", "true")
		fallthrough
	default:
		query.Set("live", "true")
		query.Set("cursor", s.cursor)
	}
	return method, "/v1/shape?" + query.Encode(), body
}

func (s *shapeScript) learn(resp *http.Response) {
	switch h := resp.Header; {
	case resp.StatusCode == http.StatusConflict:
		*s = shapeScript{table: s.table, offset: "-1", handle: h.Get("Electric-Handle"), expired: s.handle}
	case resp.StatusCode == http.StatusOK && resp.Request.Method == http.MethodGet:
		s.handle, s.offset, s.cursor = h.Get("Electric-Handle"), h.Get("Electric-Offset"), h.Get("Electric-Cursor")
		s.upToDate = s.offset != "0_0"
	}
}
