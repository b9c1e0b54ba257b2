package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/words"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func waits(t Table) bool { return t.Waiting > 0 }

// queueing reports whether there is a queue of creations that nothing else explains.
func (r *Report) queueing() bool {
	return r.Recovery != nil && !r.holding() && !r.DryRun && !r.switching() && r.Upstream != protocol.ReadOnly.String()
}

func queueStuck(r *Report) (headline, advice string) {
	if !r.queueing() || !r.Recovery.Stuck {
		return "", ""
	}
	_, holds := r.dominant()
	return r.queue() + ", and not moving.",
		fmt.Sprintf("%sNo creation has finished for %s or more. Look at the database, and at the oldest initial permits.", holds, words.Span(stuckAfter))
}

func recovering(r *Report) (headline, advice string) {
	if !r.queueing() || r.Recovery.Stuck {
		return "", ""
	}
	initial := r.Classes[admission.Initial]
	if initial.Waiting+initial.Returning == 0 {
		if initial.Pending > 0 {
			return fmt.Sprintf("%s: nobody is queued, with %s still under way.", r.queueSubject(), words.Count(initial.Pending, "creation")), "Nothing to do."
		}
		return r.queueSubject() + ": the queue has just emptied.", "Waiting a moment for late clients."
	}
	headline, advice = r.queue()+", with no estimate yet.", "The first creations will tell how long it takes."
	if left := r.Recovery.SecondsLeft; left > 0 {
		headline = fmt.Sprintf("%s, over in about %s.", r.queue(), words.Span(time.Duration(min(max(left, 1), 1e9)*float64(time.Second))))
		advice = fmt.Sprintf("Nothing to do. The gate admits %s at a time, and reads of ready shapes do not wait for them.",
			words.Count(min(initial.AdaptiveLimit, initial.Limit), "creation"))
	}
	switch table, holds := r.dominant(); {
	case holds == "":
	case table.Limit == nil:
		advice = holds + "If its snapshots are slow, a table limit leaves room for others."
	default:
		advice = holds + fmt.Sprintf("Its table limit is %d.", *table.Limit)
	}
	return headline, advice
}

func (r *Report) queue() string {
	initial := r.Classes[admission.Initial]
	return fmt.Sprintf("%s: %s to go", r.queueSubject(), requests(initial.Waiting+initial.Returning))
}

func (r *Report) queueSubject() string {
	switch {
	case !r.Recovery.AfterEpoch && r.Checks > 0:
		return "Checking which shapes the upstream still has"
	case !r.Recovery.AfterEpoch:
		return "New shapes are queueing"
	case r.EpochCause == "operator":
		return "Recovering after a new epoch"
	default:
		return "Recovering from an upstream restart"
	}
}

// dominant finds a table that holds nearly all the initial permits, and says so in a
// sentence with a space after it.
func (r *Report) dominant() (table Table, sentence string) {
	inUse := r.Classes[admission.Initial].InUse
	i := slices.IndexFunc(r.Tables, func(t Table) bool {
		return t.Name != "" && t.Creating > 0 && float64(t.Creating) >= mostly*float64(inUse)
	})
	if i < 0 {
		return table, ""
	}
	table = r.Tables[i]
	sentence = fmt.Sprintf("The table %s holds %d of %s in use", table.Name, table.Creating, words.Count(max(inUse, table.Creating), "initial permit"))
	if others := r.tablesWhere(func(t Table) bool { return waits(t) && t.Name != table.Name }); len(others) > 0 {
		sentence += ", ahead of " + names(others)
	}
	return table, sentence + ". "
}
