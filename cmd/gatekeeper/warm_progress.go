package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/gatekeeper/gatekeeper/internal/warm"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// lineEvery is how often progress is printed where a line cannot be redrawn.
const lineEvery = 5 * time.Second

// A warmDisplay shows a run's progress: as a bar on a terminal, else as lines.
type warmDisplay struct {
	out io.Writer
	bar *progressbar.ProgressBar // nil off a terminal

	// The rate is measured from the start of the stage, so that what a resumed
	// run had done before does not count.
	first   warm.Progress
	since   time.Time
	printed time.Time
}

func newWarmDisplay(out *os.File) *warmDisplay {
	d := &warmDisplay{out: out}
	if term.IsTerminal(int(out.Fd())) {
		d.bar = progressbar.NewOptions(100,
			progressbar.OptionSetWriter(out),
			progressbar.OptionSetWidth(16),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(),
		)
	}
	return d
}

func (d *warmDisplay) show(p warm.Progress) {
	if p.Run != d.first.Run || p.Stage != d.first.Stage {
		d.first, d.since, d.printed = p, time.Now(), time.Time{}
	}
	switch {
	case d.bar != nil:
		d.bar.Describe(d.describe(p))
		// A full bar would be over, though the run may have to start again.
		_ = d.bar.Set(min(100*(p.Warmed+p.Failed)/max(p.Total(), 1), 99))
	case time.Since(d.printed) >= lineEvery:
		fmt.Fprintf(d.out, "Run %d: %s\n", p.Run, d.describe(p))
		d.printed = time.Now()
	}
}

func (d *warmDisplay) describe(p warm.Progress) string {
	switch p.Stage {
	case warm.Checking:
		return "resuming, if the target still has what was warmed"
	case warm.Enqueueing:
		return "queueing shapes, " + fmt.Sprint(p.Queued) + " so far"
	}
	text := fmt.Sprintf("%d/%d warm", p.Warmed, p.Total())
	if p.Failed > 0 {
		text += fmt.Sprintf(", %d failed", p.Failed)
	}
	if p.Retrying > 0 {
		text += fmt.Sprintf(", %d to retry", p.Retrying)
	}
	left := p.Queued + p.Running
	switch done := d.first.Queued + d.first.Running - left; {
	case p.Target != protocol.Up:
		text += ", target is " + p.Target.String()
	case done > 0 && left > 0:
		eta := time.Since(d.since) / time.Duration(done) * time.Duration(left)
		text += ", " + max(eta.Round(time.Second), time.Second).String() + " left"
	}
	if p.Stage == warm.Following {
		text += ", leased by another process"
	}
	return text
}

func (d *warmDisplay) close() {
	if d.bar != nil {
		_ = d.bar.Clear()
	}
}
