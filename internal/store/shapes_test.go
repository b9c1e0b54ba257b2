package store

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

// someShapes returns n shapes, the most recently used first.
func someShapes(n int) []Shape {
	shapes, now := make([]Shape, n), time.Now().UnixMilli()
	for i := range shapes {
		shapes[i] = Shape{Definition: fmt.Sprint("table=t", i), UsedAt: now - int64(i)*1000}
	}
	return shapes
}

func allShapes(t *testing.T, s *Shard) (all []Shape) {
	t.Helper()
	must(t, s.EachShape(t.Context(), func(shape Shape) error {
		all = append(all, shape)
		return nil
	}))
	return all
}

func TestRecordKeepsTheLatestUse(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s := mustShard(t, url)
		long := "table=t&where=gatekeeper.{now}'$1--" + strings.Repeat("x", 60_000)
		must(t, s.Record(t.Context(), []Shape{{"a", 1, 0}, {"a", 5, 0}, {"a", 2, 0}, {"b", 3, 0}, {long, 4, 0}}))
		must(t, s.Record(t.Context(), []Shape{{"a", 4, 0}, {"b", 6, 0}}))
		if got, want := allShapes(t, s), []Shape{{"b", 6, 0}, {"a", 5, 0}, {long, 4, 0}}; !slices.Equal(got, want) {
			t.Errorf("got %.40v, want %.40v", got, want)
		}
	})
}

func TestPruneKeepsTheMostRecentlyUsed(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, shapes := mustShard(t, url), someShapes(BatchSize+20)
		shapes[9].UsedAt, shapes[8].UsedAt = shapes[10].UsedAt+1, shapes[10].UsedAt+2
		for i := 7; i < len(shapes); i++ {
			shapes[i].UsedAt -= time.Hour.Milliseconds()
		}
		must(t, s.Record(t.Context(), shapes))
		for _, tt := range []struct {
			capacity int
			expiry   time.Duration
			want     int
		}{{len(shapes), 24 * time.Hour, len(shapes)}, {10, 24 * time.Hour, 10}, {9, time.Hour, 7}} {
			must(t, s.PruneShapes(t.Context(), tt.capacity, tt.expiry))
			if got := allShapes(t, s); !slices.Equal(got, shapes[:tt.want]) {
				t.Errorf("%+v: got %d shapes, want the first %d", tt, len(got), tt.want)
			}
		}
	})
}

func claimNew(t *testing.T, s *Shard, target string) *Lease {
	t.Helper()
	id, err := s.Begin(t.Context(), target)
	must(t, err)
	lease, err := s.Claim(t.Context(), id)
	must(t, err)
	return lease
}

func TestWalkMissesNoShapeThatIsUsedMeanwhile(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, shapes := mustShard(t, url), someShapes(BatchSize+10)
		for i := range 20 { // a tie across the batches' edge
			shapes[len(shapes)-1-i].UsedAt = 1
		}
		must(t, s.Record(t.Context(), shapes))
		want := allShapes(t, s)
		lease := claimNew(t, s, "green")

		var got []Shape
		advance := func() bool {
			more, err := lease.Advance(t.Context(), func(_ *sql.Tx, batch []Shape) error {
				got = append(got, batch...)
				return nil
			})
			must(t, err)
			return more
		}
		advance()
		want[len(want)-1].UsedAt = want[0].UsedAt + 1
		must(t, s.Record(t.Context(), want[len(want)-1:]))
		for advance() {
		}
		if len(got) != len(shapes) || !slices.Equal(got, want) {
			t.Errorf("got %d shapes ending in %v, want %d ending in %v", len(got), got[len(got)-1], len(shapes), want[len(want)-1])
		}
	})
}

func TestBatchAndCursorCommitTogether(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s := mustShard(t, url)
		must(t, s.Record(t.Context(), someShapes(3)))
		lease := claimNew(t, s, "green")
		crash := errors.New("crash")
		for _, tt := range []struct {
			result error
			want   int
		}{{crash, 0}, {nil, 3}, {nil, 3}} {
			_, err := lease.Advance(t.Context(), func(tx *sql.Tx, batch []Shape) error {
				for range batch {
					_, err := tx.Exec(s.store.rewrite.Replace(`INSERT INTO gatekeeper.river_job (args, kind, max_attempts, queue) VALUES ('{}', 'test', 1, $1)`), lease.Run.Queue())
					must(t, err)
				}
				return tt.result
			})
			if jobs, _ := s.Jobs(t.Context(), lease.Run); !errors.Is(err, tt.result) || jobs.Total() != tt.want {
				t.Errorf("got %v and %d jobs, want %v and %d", err, jobs.Total(), tt.result, tt.want)
			}
		}
	})
}
