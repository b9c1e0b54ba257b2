package admission

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func of(table string) Ticket { return Ticket{Kind: Kind{Table: table}} }

// take returns every permit that the ticket can have now.
func take(b *Bucket, t Ticket) (permits []*Permit) {
	for p := b.Try(t); p != nil; p = b.Try(t) {
		permits = append(permits, p)
	}
	return permits
}

// answer ends the permits after d.
func answer(permits []*Permit, d time.Duration, s Signal) {
	time.Sleep(d)
	for _, p := range permits {
		p.Answered(s)
		p.Release()
	}
}

// grown returns a bucket whose window has grown to 64 on the table "sound".
func grown() *Bucket {
	b := adaptive()
	for range 2 {
		answer(take(b, of("sound")), time.Second, Created)
	}
	return b
}

func TestAFailingKindGetsAShrinkingShareAndLeavesTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := grown()
		window := b.Stats().Window
		var shares []int
		for _, s := range []Signal{Overloaded, Overloaded, Overloaded, Overloaded, Created, Neutral} {
			permits := take(b, of("broken"))
			shares = append(shares, len(permits))
			answer(permits, 10*ms, s)
		}
		if want := []int{8, 4, 2, 2, window}; !slices.Equal(shares[1:], want) || window <= 16 {
			t.Errorf("shares after the first = %v with a window of %d, want %v", shares[1:], window, want)
		}
	})
}

func TestFailuresAreForgottenInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := adaptive()
		answer(take(b, of("broken")), ms, Overloaded)
		if got := b.Kinds(); len(got) != 1 || got[0].Failures != 16 {
			t.Errorf("kinds = %+v, want one with 16 failures", got)
		}
		time.Sleep(2 * strikeMemory)
		if kinds, share := b.Kinds(), len(take(b, of("broken"))); len(kinds) > 0 || share != 16 {
			t.Errorf("kinds = %+v and the share is %d, want none and 16", kinds, share)
		}
	})
}

func TestFailuresOfSeveralKindsShrinkTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := grown()
		before := b.Stats().Window
		answer([]*Permit{b.Try(of("a")), b.Try(of("b")), b.Try(of("c"))}, ms, Overloaded)
		if got, want := b.Stats().Window, int(shrinkFactor*float64(before)); got != want {
			t.Errorf("window = %d, want %d", got, want)
		}
	})
}

func TestAHangingKindIsNoticedWhileItsPermitsAreOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := adaptive()
		hung := take(b, of("locked"))
		if got := wait(t, b, of("sound"), 0); got > 2500*ms {
			t.Errorf("another table waited %v, want at most 2.5s", got)
		}
		answer(hung[:8], 0, Neutral)
		if own, others := len(take(b, of("locked"))), len(take(b, of("sound"))); own != 0 || others < 16 {
			t.Errorf("the table got %d more permits and another %d, want 0 and the whole window", own, others)
		}
	})
}

func TestOneHangingJobDoesNotStopItsKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := adaptive()
		b.Try(of("t"))
		time.Sleep(time.Minute)
		wait(t, b, of("t"), 100*ms)
		if got := len(take(b, of("t"))); got != 15 {
			t.Errorf("%d more permits, want 15", got)
		}
	})
}

func TestTableLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := adaptive()
		if p := b.Try(of("events")); p.Linger() != nil {
			t.Error("a permit lingers though its table has no limit")
		}
		b.SetTableLimits(map[string]int{"events": 2})
		permits := take(b, Ticket{Kind: Kind{"events", true}, Scout: true})
		if len(permits) != 1 {
			t.Fatalf("%d more permits, want 1: the limit counts both kinds, and those already out", len(permits))
		}

		done := permits[0].Linger()
		answer(permits, ms, Created)
		time.AfterFunc(time.Second, func() {
			if got, want := b.LimitedTables()["events"], (TableStats{Taken: 2, Waiting: 1}); got != want {
				t.Errorf("the table is %+v, want %+v", got, want)
			}
			done()
			done()
		})
		if got := wait(t, b, of("events"), 0); got != time.Second || len(take(b, of("events"))) != 1 {
			t.Errorf("waited %v behind a lingering permit, want 1s and then one place", got)
		}

		b.SetTableLimits(map[string]int{"held": 0})
		time.AfterFunc(time.Second, func() { b.SetTableLimits(nil) })
		if got := wait(t, b, of("held"), 0); got != time.Second || b.Try(of("events")) == nil {
			t.Errorf("waited %v for a limit to be lifted, want 1s and no limit left", got)
		}
	})
}

func TestScoutsPassTheWindowButNotTheLimit(t *testing.T) {
	for limit, want := range map[int]int{100: 4, 6: 2} {
		b := NewBucket(Settings{Limit: limit, Floor: 4, Target: time.Hour})
		first := take(b, Ticket{})
		if got := len(take(b, Ticket{Scout: true})); got != want {
			t.Errorf("limit %d: %d scouts passed, want %d", limit, got, want)
		}
		if first[0].Release(); b.TryAcquire() == nil {
			t.Errorf("limit %d: scouts took a place in the window", limit)
		}
	}
}

func TestLastingRequestsLeaveRoomForShortOnes(t *testing.T) {
	b := NewBucket(Settings{Limit: 1000})
	if polls, reads := len(take(b, Ticket{Lasting: true})), drain(b); polls != 980 || reads != 20 {
		t.Errorf("%d polls and then %d reads fit, want 980 and 20", polls, reads)
	}
}

func TestKindsSayWhoWaitsForWhat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBucket(Settings{Limit: 1, Floor: 1, Target: time.Hour, MaxWaiters: 9})
		todos, since := Kind{Table: "todos"}, time.Now()
		wait(t, b, of("todos"), time.Second)
		b.Try(of("notes"))
		_, w := b.enter(Ticket{Client: "a", Job: 1, Kind: todos})
		defer b.leave(w)
		b.Support(Ticket{Client: "b", Job: 1, Kind: todos, Since: since})
		want := []KindStats{
			{Kind: todos, Waiting: 1, Clients: 2, Cost: time.Second, Oldest: since},
			{Kind: Kind{Table: "notes"}, Running: 1},
		}
		if got := b.Kinds(); !slices.Equal(got, want) {
			t.Errorf("kinds = %+v, want %+v", got, want)
		}
	})
}

func TestInventedTablesAreBounded(t *testing.T) {
	b := adaptive()
	for i := range 5000 {
		answer([]*Permit{b.Try(of(fmt.Sprint(i)))}, 0, Overloaded)
	}
	if tables, shown := len(b.queue.catalog.tables), len(b.Kinds()); tables != maxIdleTables || shown != maxKindStats {
		t.Errorf("%d tables are kept and %d shown, want %d and %d", tables, shown, maxIdleTables, maxKindStats)
	}
}
func TestTroubledKindsHaveHalfOfTheFloorBetweenThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, tables := adaptive(), []string{"a", "b", "c", "d"}
		var hung []*Permit
		for _, table := range slices.Repeat(tables, 4) {
			hung = append(hung, b.Try(of(table)))
		}
		wait(t, b, of("sound"), 30*time.Second)
		kept := 0
		for _, p := range hung {
			if p.OverShare() {
				p.Release()
			} else {
				kept++
			}
		}
		if kept != 8 {
			t.Errorf("%d permits are within their kinds' shares, want 8", kept)
		}
	})
}

func TestAKindThatHangsInBorrowedPlacesIsNoticedOnceTheirLenderIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := adaptive()
		first := take(b, of("first"))
		wait(t, b, of("sound"), 0)
		second := take(b, of("second"))
		answer(first, 30*time.Second, Neutral)
		for len(second) < 16 {
			second = append(second, b.Try(of("second")))
		}
		if second[0].OverShare() {
			t.Error("a kind has stalled, though it may have waited behind another")
		}
		time.Sleep(5 * time.Second)
		if !second[0].OverShare() {
			t.Error("a kind that has had the upstream to itself for 5s has not stalled")
		}
	})
}

func TestOneClientWhoseWorkHangsLeavesRoomForOthers(t *testing.T) {
	for name, table := range map[string]func(int) string{"one table": func(int) string { return "t" }, "many": strconv.Itoa} {
		synctest.Test(t, func(t *testing.T) {
			b := adaptive()
			for i := range 60 {
				b.enter(Ticket{Client: "hangs", Kind: Kind{Table: table(i)}})
			}
			for range 5 {
				if got := wait(t, b, Ticket{Client: "modest", Kind: Kind{Table: "t"}}, time.Second); got > 0 {
					t.Errorf("%s: another client waited %v", name, got)
				}
			}
			for i := range 60 {
				b.enter(Ticket{Client: fmt.Sprint("crowd", i), Kind: Kind{Table: table(0)}})
			}
			if got := b.Stats().Pending; got > 16+8+3 {
				t.Errorf("%s: %d permits are at work, want at most the window, what it lends, and 3", name, got)
			}
			b.Configure(Settings{}) // stops its timer
		})
	}
}
