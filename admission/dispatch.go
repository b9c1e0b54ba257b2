package admission

import "time"

const (
	// shortDivisor keeps a fiftieth of a fixed limit for short requests.
	shortDivisor = 50
	// watchEvery is how often work under way is assessed while somebody waits.
	watchEvery = 250 * time.Millisecond
)

// tryLocked jumps no queue, for nobody waits who could have the permit.
func (b *Bucket) tryLocked(t Ticket, now time.Time) *Permit {
	k := b.queue.catalog.use(t.Kind)
	defer b.queue.catalog.drop(k)
	if !k.open() {
		return nil
	}
	b.demandLocked(now)
	group := t.group(b.settings)
	if b.roomLocked(group) <= 0 {
		return nil
	}
	b.ages.forget(t.Job)
	return b.grantLocked(t.Kind, group, now)
}

// dispatchLocked restores the promise that nobody waits while there is room.
func (b *Bucket) dispatchLocked(now time.Time) {
	room := func(group rank) bool { return b.roomLocked(group) > 0 }
	for b.queue.waiting+b.queue.background > 0 {
		w := b.queue.next(now, room)
		if w == nil {
			break
		}
		j, c := w.claim.job, w.claim.client
		p := b.grantLocked(j.kind.Kind, j.rank().group(), now)
		p.client, p.waited = c, now.Sub(j.since)
		c.permits++
		c.served++
		b.ages.forget(j.id)
		b.queue.remove(w)
		w.answer <- p
	}
	b.watchLocked()
}

func (b *Bucket) grantLocked(id Kind, group rank, now time.Time) *Permit {
	k := b.queue.catalog.use(id)
	p := &Permit{bucket: b, kind: k, granted: now, among: b.settings.Limit}
	b.inUse++
	k.table.taken++
	if b.settings.adaptive() {
		if group == scouts && b.windowRoomLocked() <= 0 {
			p.scouting = true
			b.scouting++
		}
		b.pending++
		p.pending, p.among, p.round = true, max(b.pending, b.settings.Floor), b.window.round
		k.running.push(&p.running, p)
	}
	b.assessLocked(k.table, now)
	return p
}

// roomLocked returns how many more permits a group of tickets may have.
func (b *Bucket) roomLocked(group rank) int {
	s := b.settings
	room := s.Limit - b.inUse
	switch {
	case s.adaptive() && group == scouts:
		return min(room, max(b.windowRoomLocked(), s.Floor-b.scouting))
	case s.adaptive():
		return min(room, b.windowRoomLocked())
	case group == lasting:
		return room - s.Limit/shortDivisor
	}
	return room
}

// windowRoomLocked lends others some of the places that stalled kinds hold, or
// one table that hangs would stop them all.
func (b *Bucket) windowRoomLocked() int {
	return b.window.limit() - b.pending + b.scouting + min(b.stalled, b.settings.Floor/2)
}

// assessLocked must follow every change to what a table has under way.
func (b *Bucket) assessLocked(t *table, now time.Time) {
	b.queue.assess(t, now, b.settings)
	if !b.settings.adaptive() && len(b.busy) == 0 {
		return
	}
	for _, k := range t.kinds() {
		stalled := 0
		if k.stalled && k.running.len > 1 { // one slow job says nothing of its kind
			stalled = k.running.len
		}
		b.stalled += stalled - b.busy[k]
		if k.running.len > 0 {
			b.busy[k] = stalled
		} else {
			delete(b.busy, k)
		}
	}
}

// watchLocked keeps a timer going while somebody waits behind work under way, for
// work that hangs causes no event by which to notice it.
func (b *Bucket) watchLocked() {
	switch needed := b.pending > 0 && b.queue.waiting+b.queue.background > 0; {
	case needed && b.watch == nil:
		b.watch = time.AfterFunc(watchEvery, b.review)
	case !needed && b.watch != nil && b.watch.Stop():
		b.watch = nil
	}
}

func (b *Bucket) review() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watch = nil
	now := time.Now()
	for k := range b.busy {
		b.assessLocked(k.table, now)
	}
	b.dispatchLocked(now)
}

// overloadedLocked takes in a failure of k, and reports whether it speaks of the
// upstream and not just of k: nothing else is under way to compare it with, or k
// was sound until now and another kind has just failed too.
func (b *Bucket) overloadedLocked(k *kind, now time.Time) bool {
	alone := k.Table == "" || k.running.len == b.pending && k.samples > 0 && k.failures == 0
	spreads := k.failures == 0 && b.suspect != k.Kind && now.Sub(b.failed) <= b.settings.Target
	if k.failures == 0 {
		b.suspect, b.failed = k.Kind, now
	}
	return alone || spreads
}

// demandLocked notes that somebody wants a permit now.
func (b *Bucket) demandLocked(now time.Time) {
	if !b.settings.adaptive() {
		return
	}
	b.relaxLocked(now)
	if b.windowRoomLocked() <= 0 {
		b.window.press(now)
	}
}

// relaxLocked lets an idle window fall to its floor. Those who were refused and
// are due back count as demand: dropping the window while they are away would
// make it climb all over again in the middle of a recovery.
func (b *Bucket) relaxLocked(now time.Time) {
	if b.windowRoomLocked() <= 0 && b.queue.first(0, func(rank) bool { return true }) < ranks {
		b.window.press(now)
	}
	if !b.schedule.expects(now) {
		b.window.relax(now)
	}
}
