package demo

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	framesPerSecond = 10
	barWidth        = 20
	chartHeight     = 4
	columnWidth     = barWidth + 6
)

// ANSI styles.
const (
	plain = "0"
	bold  = "1"
	faint = "2"
	red   = "31"
	green = "32"
	amber = "33"
)

// A screen is where the show goes.
type screen struct {
	out             io.Writer
	animate, colour bool
	drawn           int // lines of the last frame, which the next replaces
}

func (s *screen) say(text string) { fmt.Fprintln(s.out, text) }

// race draws one frame of the comparison, with charts as long as span. A log or a
// pipe gets two lines every five seconds, and the table only at the end.
func (s *screen) race(without, with score, span time.Duration, frame int, last bool) {
	if !s.animate && !last {
		if frame > 0 && frame%(5*framesPerSecond) == 0 {
			s.say("  no gate:    " + without.summary() + "\n  gatekeeper: " + with.summary() + "\n")
		}
		return
	}

	labels := slices.Concat([]string{"", "Clients in sync", "  over " + seconds(span)}, make([]string, chartHeight-1), []string{
		"Snapshots in the queue", "  at the worst moment", "Failed snapshots", "Errors seen by clients",
		"Mean time out of sync", "Time to recover",
	})
	left, right := s.column("no gate", without, span), s.column("gatekeeper", with, span)
	var text strings.Builder
	if s.drawn > 0 {
		fmt.Fprintf(&text, "\x1b[%dF", s.drawn) // up, to the start of the last frame
	}
	for i, label := range labels {
		text.WriteString(strings.TrimRight(fmt.Sprintf("  %-25s%s%s", label, left[i], right[i]), " "))
		if s.animate {
			text.WriteString("\x1b[K") // erase what a longer line left
		}
		text.WriteString("\n")
	}
	s.say(text.String())
	s.drawn = len(labels) + 1
}

// column returns one side's cells, all of one width.
func (s *screen) column(title string, now score, span time.Duration) []string {
	cell := func(style, text string) string {
		return s.paint(style, text) + strings.Repeat(" ", max(0, columnWidth-utf8.RuneCountInString(text)))
	}
	bar := func(style string, n int) string {
		filled := min(barWidth, (n*barWidth+now.clients-1)/now.clients)
		return s.paint(style, strings.Repeat("█", filled)) + s.paint(faint, strings.Repeat("░", barWidth-filled)) + fmt.Sprintf(" %-5d", n)
	}
	harm := func(n int) string {
		if n == 0 {
			return cell(green, "0")
		}
		return cell(red, strconv.Itoa(n))
	}
	clock := func(d time.Duration) string {
		if now.over() {
			return cell(bold, seconds(d))
		}
		return cell(faint, seconds(d)+"...")
	}
	cells := []string{cell(bold, title), bar(green, now.synced())}
	for _, row := range chart(now, span) {
		cells = append(cells, cell(green, row))
	}
	return append(cells, bar(amber, now.queued), cell(plain, strconv.Itoa(now.peakQueued)),
		harm(now.failed), harm(now.errors), clock(now.mean()), clock(now.elapsed))
}

// chart draws the share of clients in sync from Electric's return until span, the
// top row first. The future is left blank.
func chart(now score, span time.Duration) (rows [chartHeight]string) {
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	full := len(blocks) - 1
	for column := range barWidth {
		at := span * time.Duration(column+1) / barWidth
		if at > now.elapsed && !now.over() {
			break
		}
		height := int(now.shareBy(at) * float64(chartHeight*full))
		for i := range rows {
			below := (chartHeight - 1 - i) * full
			rows[i] += string(blocks[min(max(height-below, 0), full)])
		}
	}
	return rows
}

func (s *screen) paint(style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }
