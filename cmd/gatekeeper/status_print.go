package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gatekeeper/gatekeeper/internal/words"
)

// statusRows is how much of each list is printed. --json has more.
const statusRows = 5

func (r report) print(out io.Writer) error {
	t := newTable(out)
	for _, print := range []func(table){
		r.printShards, r.printFindings, r.printState, r.printClasses, r.printTables,
		r.printFailures, r.printPermits, r.printFleet, r.printQuarantine,
	} {
		print(t)
	}
	t.section("TIME", "EVENT")
	for _, e := range firstRows(r.Events) {
		t.row(e.Time.Local().Format(time.TimeOnly), e.Text)
	}
	return t.Flush()
}

func (r report) printShards(t table) {
	if len(r.Upstreams) == 0 {
		return
	}
	t.row("UPSTREAM", "STATE", "IN USE", "WAITING", "SUMMARY")
	for _, u := range r.Upstreams {
		t.row(u.Name, u.State, words.Number(u.InUse), words.Number(u.Waiting), u.Summary.Headline)
	}
	t.section("The rest is about " + r.Name + ".")
	t.row()
}

func (r report) printFindings(t table) {
	for i, f := range r.Findings {
		if i > 0 {
			t.row()
		}
		t.row(f.Headline)
		t.row(f.Advice)
	}
}

func (r report) printState(t table) {
	t.section("Upstream", fmt.Sprintf("%s for %s", r.Upstream, words.Span(r.Time.Sub(r.UpstreamSince))))
	t.row("Epoch", fmt.Sprintf("%d, began %s ago", r.Epoch, words.Span(r.Time.Sub(r.EpochStarted))))
	t.row("Shapes", fmt.Sprintf("%s ready, %s doubted, %s being checked", words.Number(r.Shapes), words.Number(r.Doubted), words.Number(r.Checks)))
	a := r.LastMinute.Answers
	t.row("Answers", fmt.Sprintf("%s 2xx, %s 3xx, %s 4xx and %s 5xx in the last minute; %s failed",
		words.Number(a.OK), words.Number(a.Redirected), words.Number(a.ClientError), words.Number(a.ServerError), words.Count(a.Failed, "request")))
	t.row("Refused", words.Number(r.LastMinute.Refused)+" in the last minute")
	if n := r.LastMinute.Traded; n > 0 {
		t.row("Traded", words.Count(n, "download")+" moved from an initial permit to an existing one in the last minute")
	}
	if s := r.Switch; s != nil {
		t.row("Instance", s.Summary)
	}
	r.printSharing(t)
	r.printWarming(t)
	if f := r.Fleet; f != nil {
		state := "connected"
		if !f.Connected {
			state = "no database for " + words.Span(r.Time.Sub(f.Since)) + ", on a conservative share"
		}
		t.row("Fleet", fmt.Sprintf("%s, %s; %d initial and %d subset permits in all", f.Name, state, f.Initial, f.Subset))
	}
}

func (r report) printSharing(t table) {
	s := r.Sharing
	if s == nil {
		return
	}
	t.row("Saved", fmt.Sprintf("%s upstream (%s shared, %s from the cache) and %s since the start",
		words.Count(int(s.Shared+s.Hits), "request"), words.Number(int(s.Shared)), words.Number(int(s.Hits)), humanize.IBytes(s.SavedBytes)))
	if s.CacheSize > 0 {
		t.row("Cache", fmt.Sprintf("%s of %s, in %s", humanize.IBytes(uint64(s.Bytes)), humanize.IBytes(uint64(s.CacheSize)), words.Count(s.Entries, "answer")))
	}
	if s.Apart.Header != "" {
		t.row("Kept apart", words.Count(s.Apart.Polls, "poll")+" by the header "+s.Apart.Header)
	}
}

func (r report) printWarming(t table) {
	w := r.Warm
	if w == nil {
		if r.WarmError != "" {
			t.row("Warming", r.WarmError)
		}
		return
	}
	t.row("Warming", fmt.Sprintf("%s; %s shapes recorded, %s jobs pending", w.Mode, words.Number(w.Shapes), words.Number(w.Pending)))
	if w.Unrecorded != "" {
		t.row("", w.Unrecorded)
	}
	run := w.Run
	if run == nil {
		return
	}
	t.row("Last run", fmt.Sprintf("on %s: %s warmed, %s failed", run.Target, words.Number(run.Warmed), words.Number(run.Failed)))
	if run.Problem != "" {
		t.row("", run.Problem)
	}
	for _, cause := range firstRows(run.Causes) {
		t.row("", words.Count(cause.Shapes, "shape")+": "+cause.Text)
	}
}

func (r report) printTables(t table) {
	if len(r.Tables) == 0 {
		return
	}
	t.section("TABLE", "CREATING", "WAITING", "CLIENTS", "LONGEST WAIT", "TROUBLE")
	for _, table := range firstRows(r.Tables) {
		var trouble []string
		if f := table.Failing; f != nil {
			trouble = append(trouble, fmt.Sprintf("%s (%s) in %s", words.Count(f.Failures, "failure"), f.Answer, words.Span(r.Time.Sub(f.Since))))
		}
		if table.Overdue > 0 {
			trouble = append(trouble, words.Number(table.Overdue)+" unanswered")
		}
		t.row(tableName(table.Name), words.Number(table.Creating), words.Number(table.Waiting), words.Number(table.Clients),
			spanOf(table.WaitingSeconds), strings.Join(trouble, ", "))
	}
}

func (r report) printFailures(t table) {
	if len(r.Failures) == 0 {
		return
	}
	t.section("FAILED AT", "ANSWER", "KEY", "TABLE", "CLIENT", "REQUEST ID")
	for _, f := range firstRows(r.Failures) {
		t.row(f.Time.Local().Format(time.TimeOnly), string(f.Answer), f.Key, tableName(f.Table), f.Client, f.RequestID)
	}
}

func (r report) printClasses(t table) {
	t.section("CLASS", "IN USE", "WAITING", "DUE BACK", "LIMIT")
	for _, c := range r.Classes {
		limit := words.Number(c.Limit)
		if c.AdaptiveLimit > 0 {
			limit += " (adaptive: " + words.Number(c.AdaptiveLimit) + ")"
		}
		t.row(c.Class, words.Number(c.InUse), words.Number(c.Waiting), words.Number(c.Returning), limit)
	}
}

func (r report) printPermits(t table) {
	if r.Permits.Total == 0 {
		return
	}
	t.section("OLDEST PERMIT", "CLASS", "HELD", "KEY", "TABLE", "CLIENT", "REQUEST ID")
	for _, p := range firstRows(r.Permits.Permits) {
		t.row(strconv.FormatUint(p.ID, 10), p.Class, spanOf(p.AgeSeconds), p.Key, tableName(p.Table), p.Client, p.RequestID)
	}
	t.section("PERMITS", "BUSIEST TABLE")
	for _, busy := range firstRows(r.Permits.Tables) {
		t.row(words.Number(busy.Permits), busy.Name)
	}
}

func (r report) printFleet(t table) {
	if r.Fleet == nil {
		return
	}
	t.section("REPLICA", "INITIAL", "SUBSET")
	for _, replica := range r.Fleet.Replicas {
		name := replica.ID
		switch {
		case replica.Self:
			name += " (this gate)"
		case replica.Lost:
			name += " (lost)"
		}
		t.row(name,
			fmt.Sprintf("%d (wants %d)", replica.Initial.Held, replica.Initial.Demand),
			fmt.Sprintf("%d (wants %d)", replica.Subset.Held, replica.Subset.Demand))
	}
}

func (r report) printQuarantine(t table) {
	q := r.Quarantine
	if q == nil || q.Total == 0 {
		return
	}
	t.section(fmt.Sprintf("QUARANTINED (%s)", words.Number(q.Total)), "RULE", "NEXT TRY", "KEY", "TABLE")
	for _, e := range firstRows(q.Entries) {
		t.row(e.Client, string(e.Rule), words.Span(e.Until.Sub(r.Time)), e.Key, e.Table)
	}
}
