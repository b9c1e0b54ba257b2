package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/words"
)

// mostly is the share of failures at which the trouble is the whole upstream's.
const mostly = 0.9

// tablesWhere returns the tables that pass a test, in their order.
func (r *Report) tablesWhere(test func(Table) bool) []Table {
	return slices.DeleteFunc(slices.Clone(r.Tables), func(t Table) bool { return !test(t) })
}

func names(tables []Table) string {
	var list []string
	for _, t := range tables {
		list = append(list, cmp.Or(t.Name, "(no table)"))
	}
	return words.List(list)
}

func earliest(tables []Table, when func(Table) time.Time) time.Time {
	return when(slices.MinFunc(tables, func(a, b Table) int { return when(a).Compare(when(b)) }))
}

func failing(t Table) bool { return t.Failing != nil }

func rejected(t Table) bool { return failing(t) && t.Failing.Answer.inClass("4") }

// mostlyFailing counts a cut response once, although its status was a success.
func (r *Report) mostlyFailing() bool {
	good := max(0, r.lately.Succeeded()-r.lately.Cut)
	return slices.ContainsFunc(r.Tables, failing) && r.lately.Failed > 0 && float64(r.lately.Failed) >= mostly*float64(r.lately.Failed+good)
}

func requestsFailing(r *Report) (headline, advice string) {
	if r.down() || !r.mostlyFailing() {
		return "", ""
	}
	subject := "Nearly every request"
	if r.lately.Succeeded() <= r.lately.Cut {
		subject = "Every request"
	}
	tables := r.tablesWhere(failing)
	what, since, cure := r.describe(tables)
	return fmt.Sprintf("%s has %s for %s: %s.", subject, what, since, names(tables)), cure
}

func tablesFailing(r *Report) (headline, advice string) {
	return r.someFailing(func(t Table) bool { return failing(t) && !rejected(t) })
}

// tablesRejected is apart from tablesFailing because any client can bring it about.
func tablesRejected(r *Report) (headline, advice string) { return r.someFailing(rejected) }

func (r *Report) someFailing(test func(Table) bool) (headline, advice string) {
	tables := r.tablesWhere(test)
	if len(tables) == 0 || r.down() || r.mostlyFailing() {
		return "", ""
	}
	what, since, cure := r.describe(tables)
	return fmt.Sprintf("Requests for %s have %s for %s.", names(tables), what, since), cure
}

// describe tells what the clients of failing tables get, for how long, and what to
// do. It goes by the table that fails most.
func (r *Report) describe(tables []Table) (what, since, cure string) {
	answer := tables[0].Failing.Answer
	what = "failed with " + string(answer)
	switch answer {
	case Cut:
		what, cure = "broken off", "The upstream drops responses midway. Look in its log for crashes, and for a proxy's timeout on the way to it."
	case Unanswered:
		what, cure = "gone unanswered", "Clients give up before the upstream answers. "+lookForLocks
	case "401", "403":
		cure = "The upstream rejects the clients' credentials. Check that the secret or token that they send is the one that it expects."
	case "404", "405":
		cure = "The upstream does not know what the clients ask for. Check their path, and the upstream's URL."
	case "429", "503":
		cure = "The upstream turns requests away. Look in its log for the cause, and keep the gate's limits within its own."
	default:
		cure = "Look in the upstream's log for the cause, and at the table in the database."
		if answer.inClass("4") {
			cure = "The upstream rejects what the clients ask for. Look for a migration or a release that changed the table or its shapes."
		}
	}
	return what, r.ago(earliest(tables, func(t Table) time.Time { return t.Failing.Since })), cure
}

const lookForLocks = "Look in the database for a lock or a slow query, and check that the upstream is not frozen."

// frozen reports whether requests are overdue and none has succeeded lately.
func (r *Report) frozen() bool { return r.quiet >= readOverdue }

func upstreamFrozen(r *Report) (headline, advice string) {
	if count, tables, since := r.overdue(); count > 0 && r.frozen() {
		return fmt.Sprintf("The upstream has answered nothing for %s, with %s open: %s.",
			words.Span(min(r.quiet, r.Time.Sub(since))), requests(count), tables), "It passes its health check. " + lookForLocks
	}
	return "", ""
}

func tablesUnanswered(r *Report) (headline, advice string) {
	if count, tables, since := r.overdue(); count > 0 && !r.frozen() {
		return fmt.Sprintf("The upstream has left %s for %s unanswered for up to %s.", requests(count), tables, r.ago(since)), lookForLocks
	}
	return "", ""
}

// overdue tells of the requests that an upstream that is up has not answered.
func (r *Report) overdue() (count int, tables string, since time.Time) {
	late := r.tablesWhere(func(t Table) bool { return t.Overdue > 0 })
	if len(late) == 0 || r.down() {
		return 0, "", since
	}
	for _, t := range late {
		count += t.Overdue
	}
	return count, names(late), earliest(late, func(t Table) time.Time { return t.OverdueSince })
}
