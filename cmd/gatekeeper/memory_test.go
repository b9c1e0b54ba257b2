package main

import "testing"

func TestOnlyASmallHeapGetsExtraHeadroom(t *testing.T) {
	for live, want := range map[uint64]int{0: 600, 2 << 20: 600, 6 << 20: 400, 10 << 20: 200, 24 << 20: 100, 40 << 20: 50, 4 << 30: 50} {
		if got := gcPercent(live); got != want {
			t.Errorf("a live heap of %d MiB gets %d%%, want %d%%", live>>20, got, want)
		}
	}
}
