// Package words writes numbers, times and lists as people say them.
package words

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Number writes n with separators: "12,500".
func Number(n int) string { return humanize.Comma(int64(n)) }

// Count writes n with a noun whose plural ends in s: "1 shape", "1,600 shapes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Span writes d as coarsely as people would say it: "45 s", "3 min".
func Span(d time.Duration) string {
	switch {
	case d < 100*time.Second:
		return fmt.Sprintf("%.0f s", max(0, d).Seconds())
	case d < 100*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	default:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
}

// List joins up to three names, and counts any more: "a, b and 4 more".
func List(names []string) string {
	switch n := len(names); {
	case n <= 1:
		return strings.Join(names, "")
	case n <= 3:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	default:
		return strings.Join(names[:2], ", ") + " and " + Number(n-2) + " more"
	}
}
