package demo

import (
	"testing"
	"time"
)

func TestChartShowsWhenClientsCameBack(t *testing.T) {
	const s = time.Second
	now := score{clients: 8, recoveries: []time.Duration{2 * s, 2 * s, 2 * s, 4 * s, 4 * s}, elapsed: 6 * s}
	want := [chartHeight]string{
		"      ",
		"   ▄▄▄",
		" ▄▄███",
		" █████",
	}
	if got := chart(now, barWidth*s); got != want {
		t.Errorf("chart = %q, want %q", got, want)
	}
	if got := now.mean(); got != 4*s {
		t.Errorf("mean = %v, want 4s: those still away count with the time so far", got)
	}
}
