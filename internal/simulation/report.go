package simulation

import (
	"fmt"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/words"
)

// quietInterval is how often a report is printed while no count changes.
const quietInterval = 10 * time.Second

// totals is what the reports have added up.
type totals struct {
	refetches, errors, gaveUp int

	line    string // the last one printed, without its time and lag
	printed time.Time
	lag     time.Duration // the longest since then
}

func (s *Simulation) introduce() {
	out := s.opts.Out
	fmt.Fprintln(out, "A simulated Electric is running:")
	for i, in := range s.instances {
		var role string
		if i > 0 && s.opts.SharedStorage {
			role = "  (read-only until instance 1 stops)"
		}
		fmt.Fprintf(out, "  instance %d  %s%s\n", i+1, in.server.URL, role)
	}
	fmt.Fprintf(out, "\nIn another terminal:\n  GATEKEEPER_UPSTREAM_URL=%s gatekeeper &\n", s.instances[0].server.URL)
	if s.opts.Clients == 0 {
		fmt.Fprintf(out, "  curl -i '%s/v1/shape?table=todos&offset=-1'\n", s.opts.Gate)
	}
	if len(s.instances) > 1 {
		fmt.Fprintf(out, "  gatekeeper switch --to %s\n", s.instances[1].server.URL)
	}
	fmt.Fprintf(out, "\n%s\n\n", s.commandHelp())
}

// report prints one line, if there is news. Lag is the time from a write to its
// arrival at a client.
func (s *Simulation) report() {
	t := &s.totals
	if lags := s.crowd.Lags(); len(lags) > 0 {
		t.lag = max(t.lag, lags[len(lags)-1])
	}
	crowd := s.crowd.Stats()
	s.crowd.Mark()
	t.refetches, t.errors, t.gaveUp = t.refetches+crowd.Refetches, t.errors+crowd.Errors, t.gaveUp+crowd.Fatal

	var parts []string
	for i, in := range s.instances {
		parts = append(parts, fmt.Sprintf("%d: %s", i+1, in.describe()))
	}
	switch {
	case crowd.Clients > 0:
		parts = append(parts, fmt.Sprintf("%s: %d refetched, %s, %d gave up", words.Count(crowd.Clients, "client"), t.refetches, words.Count(t.errors, "error"), t.gaveUp))
	case s.opts.Clients > 0:
		parts = append(parts, fmt.Sprint("clients wait for a gate at ", s.opts.Gate))
	}
	if s.writer.finished.Load() {
		parts = append(parts, fmt.Sprintf("writes ended after %d rows a table", maxRounds))
	}
	line := strings.Join(parts, " | ")
	if line == t.line && (t.lag == 0 || time.Since(t.printed) < quietInterval) {
		return
	}
	t.line, t.printed = line, time.Now()
	if t.lag > 0 {
		line += fmt.Sprintf(", lag up to %.2f s", t.lag.Seconds())
		t.lag = 0
	}
	fmt.Fprintln(s.opts.Out, t.printed.Format(time.TimeOnly), line)
}

func (in *instance) describe() string {
	if in.server == nil {
		return "stopped"
	}
	stats := in.electric.Stats()
	text := words.Count(stats.Shapes-stats.Pending, "shape")
	if stats.Pending > 0 {
		text += fmt.Sprintf(", %d being created", stats.Pending)
	}
	if stats.Failed > 0 {
		text += fmt.Sprintf(", %d failed", stats.Failed)
	}
	return text
}
