package diagnosis

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"
)

const (
	// A finding is logged once it has lasted for logAfter, and is over once it has
	// been absent for overAfter. So one that comes and goes cannot flood the log.
	logAfter  = 2 * time.Second
	overAfter = 10 * time.Second
)

// A Finding says in one sentence what is happening, and in a second what to do
// about it.
type Finding struct {
	Code     Code      `json:"code"`
	Level    Level     `json:"level"`
	Headline string    `json:"headline"`
	Advice   string    `json:"advice"`
	Since    time.Time `json:"since"`
}

// A Code names a rule, in the API, the log and the metrics.
type Code string

// A Level is how pressing a finding is.
type Level string

// The levels, from the most pressing. A hint concerns the gate's settings rather
// than its state, and so never displaces "All clear".
const (
	Critical Level = "critical"
	Warning  Level = "warning"
	Notice   Level = "notice"
	OK       Level = "ok"
	Hint     Level = "hint"
)

// Compare is negative if l is more pressing than other.
func (l Level) Compare(other Level) int {
	levels := []Level{Critical, Warning, Notice, OK, Hint}
	return cmp.Compare(slices.Index(levels, l), slices.Index(levels, other))
}

// diagnose returns what the rules find in r, the most pressing first. There is
// always something, if only that all is clear.
func diagnose(r *Report) (findings []Finding) {
	for _, rule := range rules {
		if headline, advice := rule.find(r); headline != "" {
			findings = append(findings, Finding{Code: rule.code, Level: rule.level, Headline: headline, Advice: advice})
		}
		if r.Draining { // the first rule, after which nothing else matters
			return findings
		}
	}
	if len(findings) == 0 || findings[0].Level == Hint {
		findings = slices.Insert(findings, 0, calm(r))
	}
	return findings
}

// An episode is a stretch of time in which a rule finds something.
type episode struct {
	Finding // as last found
	seen    time.Time
	logged  bool
}

// dateLocked tells each finding since when it holds.
func (m *Monitor) dateLocked(findings []Finding, now time.Time) {
	for i, f := range findings {
		s := m.findings[f.Code]
		if s == nil || !s.logged && now.Sub(s.seen) > 2*sampleInterval {
			s = &episode{Finding: Finding{Since: now}}
			m.findings[f.Code] = s
		}
		findings[i].Since = s.Since
		s.Finding, s.seen = findings[i], now
	}
}

// logFindings logs the start and the end of each episode that an operator should
// act on.
func (m *Monitor) logFindings() {
	var begun, ended []episode
	m.mu.Lock()
	for code, s := range m.findings {
		switch {
		case time.Since(s.seen) >= overAfter:
			delete(m.findings, code)
			if s.logged {
				ended = append(ended, *s)
			}
		case !s.logged && s.Level != OK && s.Level != Notice && s.seen.Sub(s.Since) >= logAfter:
			s.logged = true
			begun = append(begun, *s)
		}
	}
	m.mu.Unlock()

	for _, s := range ended {
		m.opts.Logger.Info("problem over", "finding", string(s.Code), "lasted", s.seen.Sub(s.Since).Round(time.Second).String())
	}
	for _, s := range begun {
		level := slog.LevelWarn
		if s.Level == Critical {
			level = slog.LevelError
		}
		m.opts.Logger.Log(context.Background(), level, "problem found", "finding", string(s.Code), "headline", s.Headline, "advice", s.Advice)
	}
}
