package cutover

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/words"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// Status is a shard's latest switch, over all its replicas.
type Status struct {
	ID string `json:"id,omitempty"`
	// Upstream is the instance in use, which is From until the switch is done.
	Upstream string    `json:"upstream"`
	From     string    `json:"from,omitempty"`
	To       string    `json:"to,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	// Progress is that of the replica which has the most left to do.
	Progress
	CanAbort bool `json:"can_abort"`
	// Summary says all this in a sentence or two.
	Summary string `json:"summary"`
	// Stored says that a switch outlasts a restart. If it does not, UpdateSetting
	// says what to change before the next.
	Stored        bool      `json:"stored"`
	UpdateSetting string    `json:"update_setting,omitempty"`
	Replicas      []Replica `json:"replicas,omitempty"`
}

// Progress is a [middleware.SwitchStatus] as it is stored and shown.
type Progress struct {
	Phase       middleware.SwitchPhase     `json:"phase"`
	Mode        middleware.SwitchMode      `json:"mode,omitempty"`
	Shapes      int                        `json:"shapes"`
	Warmed      int                        `json:"warmed"`
	Moved       int                        `json:"moved"`
	Failed      int                        `json:"failed"`
	Failures    []middleware.SwitchFailure `json:"failures,omitempty"`
	Remaining   int                        `json:"remaining"`
	SecondsLeft float64                    `json:"seconds_left,omitempty"`
	MayStop     bool                       `json:"may_stop"`
	SameHandles bool                       `json:"same_handles,omitempty"`
	Problem     string                     `json:"problem,omitempty"`
	Cure        string                     `json:"cure,omitempty"`
}

// A Replica is one gate's part in a switch that is under way.
type Replica struct {
	ID    string                 `json:"id"`
	Phase middleware.SwitchPhase `json:"phase"`
}

func progressOf(s middleware.SwitchStatus) Progress {
	p := Progress{
		Phase: s.Phase, Mode: s.Mode,
		Shapes: s.Shapes, Warmed: s.Warmed, Moved: s.Moved, Failed: s.Failed, Failures: s.Failures,
		Remaining: s.Remaining, SecondsLeft: s.Left.Round(100 * time.Millisecond).Seconds(),
		MayStop: s.MayStop, SameHandles: s.SameHandles,
	}
	if s.Problem != nil {
		p.Problem, p.Cure = s.Problem.Cause, s.Problem.Cure
	}
	return p
}

// Status makes no query. Its figures are a fifth of a second old at most, while
// the store answers.
func (c *Controller) Status() Status { return *c.status.Load() }

func (c *Controller) publish() {
	v, rec := c.view, c.view.record
	s := Status{
		ID: rec.ID, Upstream: c.Upstream().String(), From: rec.from, To: rec.to,
		Started: rec.Started, Ended: rec.Ended, Stored: c.parts.Store != nil,
	}
	switch {
	case !rec.phase.Active():
		s.Progress = rec.Result
		s.Phase, s.SecondsLeft = cmp.Or(rec.phase, middleware.SwitchIdle), 0
		s.MayStop = s.MayStop && s.Phase == middleware.SwitchDone
	case !c.failing.IsZero() && c.run != nil && c.run.id == rec.ID && !c.run.progress.Phase.Committed():
		s.Progress = c.run.progress
		s.CanAbort = s.Phase.Abortable()
	default:
		s.Progress, s.CanAbort = v.slowest(), v.abortable()
		if !s.Phase.Active() {
			s.Phase = rec.phase // a replica has ended it, and the record is about to say so
		}
		for _, r := range v.reports {
			s.Replicas = append(s.Replicas, Replica{r.replica, r.Phase})
		}
	}
	if serving := rec.serving(); !s.Stored && serving != "" && serving != c.opts.Configured.String() {
		s.UpdateSetting = fmt.Sprintf("Set %s to %s before the gate restarts: without a store it does not remember the switch.", c.opts.Setting, serving)
	}
	s.Summary = s.describe()
	switch {
	case !c.failing.IsZero() && s.Phase.Active():
		s.Summary += " The state store does not answer, and the switch waits for it."
	case (s.MayStop || s.Phase.Active()) && len(v.lost) > 0:
		s.Summary += fmt.Sprintf(" Going on without %s, not heard from lately.", words.List(v.lost))
	}
	c.status.Store(&s)
}

var phases = []middleware.SwitchPhase{
	middleware.SwitchChecking, middleware.SwitchWarming, middleware.SwitchMoving,
	middleware.SwitchStandby, middleware.SwitchDraining, middleware.SwitchDone,
}

// slowest returns the progress of the replica that is furthest behind. The
// replicas' shapes overlap, so their counts cannot be added.
func (v view) slowest() Progress {
	if len(v.reports) == 0 {
		return Progress{Phase: middleware.SwitchChecking}
	}
	p := slices.MinFunc(v.reports, func(a, b report) int {
		return cmp.Or(
			cmp.Compare(slices.Index(phases, a.Phase), slices.Index(phases, b.Phase)),
			cmp.Compare(b.Problem, a.Problem),
			cmp.Compare(2*b.Shapes-b.Warmed-b.Moved, 2*a.Shapes-a.Warmed-a.Moved),
			cmp.Compare(b.Shapes, a.Shapes),
		)
	}).Progress
	p.MayStop, p.Remaining = v.all(func(r report) bool { return r.MayStop }), 0
	for _, r := range v.reports {
		p.Remaining += r.Remaining
	}
	return p
}

func (s Status) describe() string {
	switch s.Phase {
	case middleware.SwitchChecking:
		return fmt.Sprintf("Checking %s.", s.To)
	case middleware.SwitchWarming:
		if s.Mode != middleware.SwitchSeparate {
			return fmt.Sprintf("Checking %s.", s.To) // there is nothing to warm, and only the commit is left
		}
		return fmt.Sprintf("Warming %s: %s ready%s.", s.To, s.fraction(s.Warmed), s.left())
	case middleware.SwitchMoving:
		return fmt.Sprintf("Moving clients to %s: %s moved%s.", s.To, s.fraction(s.Moved), s.left())
	case middleware.SwitchStandby:
		if !s.MayStop {
			return fmt.Sprintf("%s is to take over, but is not ready now. Keep the old instance running.", s.To)
		}
		return fmt.Sprintf("%s shares the old instance's storage. Stop %s now, and the gate goes over at once.", s.To, s.From)
	case middleware.SwitchDraining:
		return fmt.Sprintf("Waiting for %s on %s to end.", words.Count(s.Remaining, "request"), s.From)
	case middleware.SwitchDone:
		return s.describeDone()
	case middleware.SwitchAborted:
		return fmt.Sprintf("The switch to %s was aborted, and nothing has changed.", s.To)
	case middleware.SwitchFailed:
		return fmt.Sprintf("The switch to %s failed: %s.", s.To, s.Problem)
	default:
		return fmt.Sprintf("Serving from %s.", s.Upstream)
	}
}

func (s Status) describeDone() string {
	text := fmt.Sprintf("Switched to %s in %s.", s.To, words.Span(s.Ended.Sub(s.Started)))
	if s.Failed > 0 {
		text += fmt.Sprintf(" It could not create %s.", words.Count(s.Failed, "shape"))
	}
	switch {
	case !s.MayStop:
		return text + fmt.Sprintf(" Do not stop %s yet: %s.", s.From, s.Problem)
	case s.SameHandles:
		return text + fmt.Sprintf(" %s has the same handles, so make sure that it is another instance before you stop it.", s.From)
	default:
		return text + fmt.Sprintf(" %s may be stopped.", s.From)
	}
}

func (s Status) fraction(done int) string {
	return words.Number(done) + " of " + words.Count(s.Shapes, "shape")
}

func (s Status) left() string {
	if s.SecondsLeft == 0 {
		return ""
	}
	return ", about " + words.Span(time.Duration(max(s.SecondsLeft, 1)*float64(time.Second))) + " left"
}
