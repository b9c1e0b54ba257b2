package warm

import (
	"database/sql"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func TestBackoffFillsItsRange(t *testing.T) {
	for _, tt := range []struct {
		retry       int
		least, most time.Duration
	}{
		{0, 15 * time.Second, 25 * time.Second},
		{1, 16 * time.Second, 36500 * time.Millisecond},
		{3, 96 * time.Second, 176500 * time.Millisecond},
		{15, 50640 * time.Second, 76112500 * time.Millisecond}, // 7 hours wide
	} {
		least, most := tt.most, tt.least
		for range 10_000 {
			d := backoff(tt.retry)
			least, most = min(least, d), max(most, d)
		}
		if least < tt.least || most > tt.most || most-least < (tt.most-tt.least)*8/10 {
			t.Errorf("retry %d: got %v to %v, want most of %v to %v", tt.retry, least, most, tt.least, tt.most)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for value, want := range map[string]time.Duration{
			"": 0, "soon": 0, "-5": 0, "90": 90 * time.Second, "99999999999999999999": maxRetryAfter,
			date(time.Hour): time.Hour, date(-time.Hour): 0, date(1000 * time.Hour): maxRetryAfter,
		} {
			if got := retryAfter(value); got != want {
				t.Errorf("%q: got %v, want %v", value, got, want)
			}
		}
	})
}

func TestEnqueueingIsIdempotentPerRunAndShape(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		st, ctx := openStore(t, url), t.Context()
		seed(t, st, sim.Tables(3)...)
		w := New(Options{Store: st})
		for _, target := range []string{"blue", "green"} {
			run, err := st.Begin(ctx, target)
			must(t, err)
			lease, err := st.Claim(ctx, run)
			must(t, err)
			_, err = lease.Advance(ctx, func(tx *sql.Tx, batch []store.Shape) error {
				must(t, w.enqueue(ctx, tx, run, batch[:2]))
				return w.enqueue(ctx, tx, run, batch)
			})
			must(t, err)
			if jobs, err := st.Jobs(ctx, run); err != nil || jobs != (store.Jobs{Queued: 3}) {
				t.Errorf("%s: got %+v, %v, want 3 queued", target, jobs, err)
			}
		}
	})
}
