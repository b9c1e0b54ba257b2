package fleet

import (
	"context"
	"slices"
	"time"
)

// round is one exchange with the database. When nothing changes it is a single
// read, and a write once a second.
func (m *Member) round(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()

	view, err := m.catchUp(ctx)
	if err != nil {
		return err
	}
	peers := m.peers(view)
	split := m.count(view, peers)
	m.parts.update(func(p *part) { p.plan(m.id, peers, view.Now, split) })
	if err := m.renew(ctx); err != nil {
		return err
	}
	if !slices.ContainsFunc(m.parts.all(), func(p *part) bool { return p.claim > p.granted }) {
		return nil
	}
	if view, err = m.db.Read(ctx); err != nil {
		return err
	}
	peers = m.peers(view)
	m.parts.update(func(p *part) { p.confirm(peers) })
	return nil
}

// catchUp reads the fleet, and trades epochs and limits with it.
func (m *Member) catchUp(ctx context.Context) (View, error) {
	view, err := m.db.Read(ctx)
	if err != nil {
		return View{}, err
	}
	if err := m.epochs.sync(ctx, view); err != nil {
		return View{}, err
	}
	return view, m.limits.sync(ctx, view)
}

// peers returns the other replicas that have a lease.
func (m *Member) peers(view View) []Replica {
	return slices.DeleteFunc(slices.Clone(view.Replicas), func(r Replica) bool { return r.Lost || r.ID == m.id })
}

// count notes who is in the fleet, and returns among how many this replica must
// split the total evenly, whatever the demand.
//
// That is 1, except just after a failure. The others probably had it too, and
// until they are back they serve on even shares that their rows do not show.
func (m *Member) count(view View, peers []Replica) (split int) {
	m.others = slices.DeleteFunc(view.Replicas, func(r Replica) bool { return r.ID == m.id })
	if time.Since(m.failed) < leaseFor && len(peers)+1 < m.size {
		return m.size
	}
	m.size = len(m.others) + 1
	return 1
}

// renew writes this replica's row, unless the database has it fresh.
func (m *Member) renew(ctx context.Context) error {
	shares := m.parts.shares()
	if shares.equal(m.lease.Shares) && time.Since(m.renewed) < renewEvery && m.renewed.After(m.failed) {
		return nil
	}
	m.lease = Lease{ID: m.id, Sequence: m.lease.Sequence + 1, For: leaseFor, Shares: shares}
	sent := time.Now()
	if err := m.db.Renew(ctx, m.lease); err != nil {
		return err
	}
	if !m.leased() {
		// There may have been a gap, in which others took what this replica had.
		for _, p := range m.parts.all() {
			p.granted = 0
		}
	}
	m.renewed = sent
	return nil
}

// leased reports whether the lease is sure to be running. It was sent before the
// database wrote it, so it ends here before it ends there, whatever the two
// clocks read.
func (m *Member) leased() bool { return time.Since(m.renewed) < leaseFor }

func (m *Member) leave(ctx context.Context) error {
	m.parts.update(func(p *part) { p.granted, p.claim, p.limit = 0, 0, 0 })
	m.parts.measure()
	if slices.ContainsFunc(m.parts.all(), func(p *part) bool { return p.row().Held > 0 }) || !m.leased() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	if _, err := m.catchUp(ctx); err != nil {
		return err
	}
	return m.db.Leave(ctx, m.id)
}
