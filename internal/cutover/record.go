package cutover

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// records is where the replicas meet: a [store.Shard], or memory.
type records interface {
	Switch(context.Context) (store.Switch, []store.Replica, error)
	SaveSwitch(context.Context, store.Switch) (store.Switch, error)
	Report(context.Context, store.Replica) error
	Leave(ctx context.Context, id string) error
}

// A record is a shard's latest switch. Its phase is warming, moving (from the
// commit on), done, aborted or failed. Its JSON is stored, and read by other
// versions.
type record struct {
	version  int64
	from, to string
	phase    middleware.SwitchPhase

	ID      string    `json:"id"`
	By      string    `json:"by"` // the replica that began it
	Force   bool      `json:"force,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// Result is the report that ended it.
	Result Progress `json:"result,omitzero"`
}

// serving is the URL at which every replica is to end up.
func (r record) serving() string {
	if r.phase.Committed() {
		return r.to
	}
	return r.from
}

// startAt is the URL that a gate's first instance must have. During a move that
// is the old one, which still has clients.
func (r record) startAt() string {
	if r.phase.Active() {
		return r.from
	}
	return r.serving()
}

// A report is a replica's part in a switch. Its JSON is stored, and read by other
// versions.
type report struct {
	Switch string `json:"switch,omitempty"` // the record's ID
	// Ready says that the replica waits for the commit.
	Ready bool `json:"ready,omitempty"`
	Progress

	replica string
}

// A view is the record and the reports, as one read found them.
type view struct {
	record record
	// reports has one for each live replica. That of one which has yet to hear of
	// the switch is in its first phase.
	reports []report
	// lost are the replicas that have stopped reporting, and strangers those with
	// another URL in their settings, which do not see the record.
	lost, strangers []string
}

func (v view) find(test func(report) bool) (report, bool) {
	if i := slices.IndexFunc(v.reports, test); i >= 0 {
		return v.reports[i], true
	}
	return report{}, false
}

func (v view) all(test func(report) bool) bool {
	_, found := v.find(func(r report) bool { return !test(r) })
	return !found && len(v.reports) > 0
}

func (c *Controller) read(ctx context.Context) error {
	stored, replicas, err := c.records.Switch(ctx)
	if err != nil {
		return err
	}
	v := view{record: record{version: stored.Version, from: stored.From, to: stored.To, phase: middleware.SwitchPhase(stored.Phase)}}
	if stored.Version != 0 {
		if err := json.Unmarshal(stored.Detail, &v.record); err != nil {
			return err
		}
	}
	for _, replica := range replicas {
		var r report
		if json.Unmarshal(replica.Progress, &r) != nil || r.Switch != v.record.ID {
			r = report{Progress: Progress{Phase: middleware.SwitchChecking}}
		}
		switch r.replica = replica.ID; {
		case replica.Lost:
			v.lost = append(v.lost, replica.ID)
		case c.parts.Store != nil && replica.Configured != c.opts.Configured.String():
			v.strangers = append(v.strangers, replica.ID)
		default:
			v.reports = append(v.reports, r)
		}
	}
	c.view = v
	return nil
}

// save replaces the record that was last read.
func (c *Controller) save(ctx context.Context, r record) error {
	detail, err := json.Marshal(r)
	if err != nil {
		return err
	}
	saved, err := c.records.SaveSwitch(ctx, store.Switch{
		Version: c.view.record.version, Serving: r.serving(), From: r.from, To: r.to, Phase: string(r.phase), Detail: detail,
	})
	if err != nil {
		return err
	}
	r.version = saved.Version
	c.view.record = r
	return nil
}

func (c *Controller) report(ctx context.Context) error {
	progress, err := json.Marshal(c.ownReport())
	if err != nil {
		return err
	}
	return c.records.Report(ctx, store.Replica{ID: c.id, Version: c.view.record.version, Progress: progress})
}

// memory is the records of a gate that has no store, and so no other replica.
type memory struct {
	record   store.Switch
	replicas []store.Replica
}

func (m *memory) Switch(context.Context) (store.Switch, []store.Replica, error) {
	return m.record, m.replicas, nil
}

func (m *memory) SaveSwitch(_ context.Context, next store.Switch) (store.Switch, error) {
	next.Version++
	m.record = next
	return next, nil
}

func (m *memory) Report(_ context.Context, r store.Replica) error {
	m.replicas = []store.Replica{r}
	return nil
}

func (*memory) Leave(context.Context, string) error { return nil }
