package admission

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestReturnsAreSpreadOverTheBacklog(t *testing.T) {
	tests := []struct {
		name     string
		each     time.Duration
		refusals int
		seconds  int
	}{
		{"1s of work", 50 * time.Millisecond, 320, 5},
		{"20s of work", 250 * time.Millisecond, 1280, 20},
		{"20s of slow work", 2 * time.Second, 160, 20},
		{"an hour of work", 2 * time.Second, 28_800, 30},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := NewBucket(Settings{Limit: 16, Floor: 16, Target: time.Minute})
				cycle(b, tt.each, Created)
				told := map[time.Duration]int{}
				for range tt.refusals {
					told[b.RetryAfter(0)]++
				}
				seconds := slices.Sorted(maps.Keys(told))
				if seconds[0] != time.Second || len(seconds) < tt.seconds-1 || len(seconds) > tt.seconds+1 {
					t.Errorf("returns in %v, want 1s to about %ds", seconds, tt.seconds)
				}
				if peak := slices.Max(slices.Collect(maps.Values(told))); peak > tt.refusals/tt.seconds+1 {
					t.Errorf("%d of %d return in one second", peak, tt.refusals)
				}
				if got := b.Stats().Returning; got != tt.refusals {
					t.Errorf("returning = %d, want %d", got, tt.refusals)
				}
				if time.Sleep(31 * time.Second); b.Stats().Returning != 0 || b.RetryAfter(0) != time.Second {
					t.Error("old bookings still count")
				}
			})
		})
	}
}

func TestOneJobIsBookedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, told := adaptive(), map[time.Duration]bool{}
		for range 1000 {
			told[b.RetryAfter(7)] = true
		}
		if got := b.Stats().Returning; got != 1 || len(told) != 5 {
			t.Errorf("%d bookings, with returns in %d seconds; want 1 and 5", got, len(told))
		}
	})
}

func TestJitterCoversOneToFiveSeconds(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[Jitter()] = true
	}
	if got := slices.Sorted(maps.Keys(seen)); len(got) != 5 || got[0] != time.Second || got[4] != 5*time.Second {
		t.Errorf("jitter = %v, want each of 1s to 5s", got)
	}
}
