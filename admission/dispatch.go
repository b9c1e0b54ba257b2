package admission

import "time"

const (
	// shortDivisor keeps a fiftieth of a fixed limit for short requests.
	shortDivisor = 50
	// fewDivisor makes clients few while they are less than a quarter of the floor.
	fewDivisor = 4
	// watchEvery is how often work under way is assessed while somebody waits.
	watchEvery = 250 * time.Millisecond
)

// tryLocked jumps no queue, for nobody waits who could have the permit.
func (b *Bucket) tryLocked(t Ticket, now time.Time) *Permit {
	if b.kindsMatterLocked() && !b.queue.catalog.open(t.Kind) {
		return nil
	}
	b.demandLocked(now)
	group := t.group(b.settings)
	if b.roomLocked(group) <= 0 {
		return nil
	}
	b.ages.forget(t.Job)
	p := b.grantLocked(t.Kind, group, now)
	if p.pending {
		b.holdLocked(p, b.queue.client(t))
	}
	b.dispatchLocked(now) // the grant may have brought a stall to light
	return p
}

// dispatchLocked restores the promise that nobody waits while there is room.
func (b *Bucket) dispatchLocked(now time.Time) {
	room := func(group rank) bool { return b.roomLocked(group) > 0 }
	for b.queue.waiting+b.queue.background > 0 {
		w := b.queue.next(now, room)
		if w == nil {
			if w = b.crowdedOutLocked(); w == nil {
				break
			}
		}
		j, c := w.claim.job, w.claim.client
		p := b.grantLocked(j.kind.Kind, j.rank().group(), now)
		b.holdLocked(p, c)
		c.served++
		b.ages.forget(j.id)
		b.queue.remove(w)
		w.answer <- p
	}
	b.watchLocked()
}

// crowdedOutLocked returns a waiter whose client has no permit, if only a few clients have any.
// Their work may hang, and must not take all of the window or of a kind's share from others.
func (b *Bucket) crowdedOutLocked() *waiter {
	few := b.settings.Floor / fewDivisor
	if b.holders >= few || b.inUse >= b.settings.Limit {
		return nil
	}
	for r := range background {
		clients := b.queue.tiers[r].clients.members
		for _, c := range clients[:min(few, len(clients))] { // not all of these are holders
			if w := c.waiters.first.value; c.permits == 0 && !w.claim.job.kind.table.full() {
				return w
			}
		}
	}
	return nil
}

// holdLocked counts p for c until its work is done.
func (b *Bucket) holdLocked(p *Permit, c *client) {
	p.client = c
	if c.permits++; c.permits == 1 {
		b.holders++
	}
}

func (b *Bucket) grantLocked(id Kind, group rank, now time.Time) *Permit {
	p := &Permit{bucket: b, granted: now, among: b.settings.Limit}
	b.inUse++
	if !b.kindsMatterLocked() {
		return p
	}
	p.kind = b.queue.catalog.use(id)
	p.kind.table.taken++
	p.failing = p.kind.failures > 0
	if b.settings.adaptive() {
		room := b.windowRoomLocked()
		if p.scouting = group == scouts && room <= 0; p.scouting {
			b.scouting++
		}
		if lent := b.lentLocked(); lent > 0 && room <= lent {
			p.lender = b.oldestTroubledLocked()
		}
		b.pending++
		p.pending, p.among, p.round = true, max(b.pending, b.settings.Floor), b.window.round
		p.kind.running.push(&p.running, p)
	}
	b.assessLocked(p.kind.table, now)
	p.work = b.load.work
	return p
}

// kindsMatterLocked reports whether permits must be counted by their kind.
func (b *Bucket) kindsMatterLocked() bool {
	return b.settings.adaptive() || b.settings.PerTable > 0 || len(b.queue.catalog.limits) > 0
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

func (b *Bucket) windowRoomLocked() int {
	return b.window.limitFor(b.pending, b.load.work) - b.pending + b.scouting + b.lentLocked()
}

// lentLocked returns how many of the places that troubled kinds hold are lent to
// others. Without that, one table that hangs would stop them all. A large window
// lends none: it may have stalled on the upstream's queue, which more would deepen.
func (b *Bucket) lentLocked() int {
	floor := b.settings.Floor
	return max(min(b.load.stalled, floor/2, 2*floor-b.window.limit()), 0)
}

// oldestTroubledLocked returns the oldest permit of the kinds that have stalled or are failing.
func (b *Bucket) oldestTroubledLocked() (oldest *Permit) {
	for k, load := range b.busy {
		if p := k.running.first.value; load.troubled > 0 && (oldest == nil || p.granted.Before(oldest.granted)) {
			oldest = p
		}
	}
	return oldest
}

// assessLocked must follow every change to what a table has under way.
func (b *Bucket) assessLocked(t *table, now time.Time) {
	b.queue.assess(t, now, b.settings, b.load.troubled)
	for _, k := range t.kinds() {
		before, after := b.busy[k], k.load(b.settings)
		b.load.troubled += after.troubled - before.troubled
		b.load.stalled += after.stalled - before.stalled
		b.load.work += after.work - before.work
		if k.running.len > 0 {
			b.busy[k] = after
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
