package sim_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

var shapeA = sim.Shape{Table: "a"}

func TestALostPollIsOneThatIsParkedOrElseTheNext(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		query := pollOf(e.Seed("a")[0])
		first, second := begin(e, query), begin(e, query)
		e.Strike(shapeA, sim.LostPoll)
		e.Change("a")
		expect(t, <-second, 200, 0)

		e.Strike(shapeA, sim.LostPoll)
		expect(t, get(e, "table=a&offset=-1"), 200, 0)
		third := begin(e, query)
		expect(t, get(e, query), 200, 0)
		time.AfterFunc(time.Hour, e.Stop)
		equal(t, "the first hung for", (<-first).took, time.Hour)
		equal(t, "the third hung for", (<-third).took, time.Hour)
		equal(t, "mishaps", e.Stats().Mishaps, 2)
	})
}

func TestALostRequestNeverArrivesUnlessHealed(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		e.Strike(shapeA, sim.LostRequest)
		e.Strike(shapeA, sim.LostRequest)
		expect(t, get(e, "table=a&where=x&offset=now"), 200, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		equal(t, "hung for", send(ctx, e, http.MethodGet, "/v1/shape?table=a&offset=now", "").took, time.Hour)
		equal(t, "requests", e.Stats().Requests, 1)
		e.Heal()
		expect(t, get(e, "table=a&offset=now"), 200, 0)
		equal(t, "mishaps", e.Stats().Mishaps, 1)
	})
}

func TestHowASpoiledBodyEnds(t *testing.T) {
	for name, c := range map[string]struct {
		mishap  sim.Mishap
		chunked bool
		err     error
	}{
		"stalled":  {sim.StalledBody, true, context.DeadlineExceeded},
		"cut":      {sim.CutBody, true, io.ErrUnexpectedEOF},
		"unframed": {sim.UnframedCut, false, nil},
		"hidden":   {sim.HiddenCut, true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
				server, network := serveAfar(t, e)
				e.Strike(shapeA, c.mishap)
				equal(t, "a probe is whole", json.Valid([]byte(get(e, "table=a&offset=now").body)), true)

				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/v1/shape?table=a&offset=-1", nil)
				must(t, err)
				res, err := (&http.Transport{DialContext: network.Dial}).RoundTrip(req)
				must(t, err)
				defer res.Body.Close()
				body, err := io.ReadAll(res.Body)
				equal(t, "error", err, c.err)
				equal(t, "length", res.ContentLength, -1)
				equal(t, "chunked", len(res.TransferEncoding) > 0, c.chunked)
				equal(t, "bytes", len(body), len(get(e, "table=a&offset=-1").body)/2)
			})
		})
	}
}
