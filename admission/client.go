package admission

import (
	"math"
	"time"
)

const (
	// wholeVote is one client's vote. Votes are integers so that sums do not drift.
	wholeVote = 1 << 32
	// personJobs is the most jobs that one person is taken to wait for. A client
	// with more is greedy, or is many people behind one address.
	personJobs = 32
	// cheapTilt is the part of a person's vote that goes by requests and not by
	// cost. It puts that person's cheap jobs before their dear ones.
	cheapTilt = 0.02
)

// A client is all that one name waits for at one priority. It has one vote, which
// it divides among its jobs.
//
// A person is back only when all their jobs are done, so their vote is divided by
// cost: each job is then worth one over the work that the person has left. Anybody
// else's vote is divided by requests, which puts cheap and popular jobs first.
type client struct {
	id       clientID
	claims   list[*claim] // oldest first
	requests int
	waiters  list[*waiter] // oldest first
	slot     int           // in the heap of clients that have waiters
	permits  int           // whose work is not done

	// A client that asks for more while it is being served would never have much
	// left. So what it was served before its latest claim dilutes its vote.
	served, debt int

	priced uint64        // the queue's prices when its vote was last divided
	scale  int           // roughly requests plus debt, if it is not a person
	stale  *link[*claim] // the first claim that has not been told of scale
}

type clientID struct {
	name     string
	standing rank
}

// A claim is one client's interest in one job, however many requests express it.
type claim struct {
	client   *client
	job      *job
	requests int
	vote     int64
	place    link[*claim]
}

type claimID struct {
	client *client
	job    *job
}

// client returns the ticket's client, which is kept while it has a claim or a permit.
func (q *queue) client(t Ticket) *client {
	id := clientID{t.Client, t.standing()}
	c := q.clients[id]
	if c == nil {
		c = &client{id: id}
		q.clients[id] = c
	}
	return c
}

// claim counts the ticket's request towards j, until a matching unclaim.
func (q *queue) claim(t Ticket, j *job) *claim {
	c := q.client(t)
	cl := q.claims[claimID{c, j}]
	if cl == nil {
		cl = &claim{client: c, job: j}
		q.claims[claimID{c, j}] = cl
		c.claims.push(&cl.place, cl)
		c.debt = c.served
		j.claims[c.id.standing]++
		j.kind.claims++
	}
	cl.requests++
	c.requests++
	q.revote(c, cl)
	return cl
}

func (q *queue) unclaim(cl *claim) {
	c, j := cl.client, cl.job
	cl.requests--
	c.requests--
	if cl.requests > 0 {
		q.revote(c, cl)
		return
	}
	delete(q.claims, claimID{c, j})
	if c.stale == &cl.place {
		c.stale = c.stale.next
	}
	c.claims.remove(&cl.place)
	j.claims[c.id.standing]--
	j.kind.claims--
	j.votes -= cl.vote
	q.place(j)
	q.dropJob(j)
	q.revote(c, nil)
	q.dropClient(c)
}

func (q *queue) dropClient(c *client) {
	if c.claims.len == 0 && c.permits == 0 {
		delete(q.clients, c.id)
	}
}

// revote divides c's vote anew after a change to one claim, which may be gone. It
// touches at most personJobs others.
func (q *queue) revote(c *client, changed *claim) {
	c.priced = q.prices
	if c.claims.len <= personJobs {
		q.voteByCost(c)
	} else {
		q.voteByRequests(c, changed)
	}
}

func (q *queue) voteByCost(c *client) {
	c.scale, c.stale = 0, nil
	var work time.Duration
	for k := c.claims.first; k != nil; k = k.next {
		work += k.value.job.kind.cost
	}
	vote := float64(c.claims.len) / float64(c.claims.len+c.debt)
	for k := c.claims.first; k != nil; k = k.next {
		cl := k.value
		byCost := float64(cl.job.kind.cost) / float64(work)
		byRequests := float64(cl.requests) / float64(c.requests)
		q.cast(cl, vote*((1-cheapTilt)*byCost+cheapTilt*byRequests))
	}
}

// voteByRequests rescales only when the client has doubled or halved, and spreads
// even that over the following changes, as a growing hash table does.
func (q *queue) voteByRequests(c *client, changed *claim) {
	if size := c.requests + c.debt; size > c.scale || size < c.scale/4 {
		c.scale, c.stale = 2*size, c.claims.first
	}
	if changed != nil {
		q.cast(changed, float64(changed.requests)/float64(c.scale))
	}
	for n := 0; n < personJobs && c.stale != nil; n, c.stale = n+1, c.stale.next {
		cl := c.stale.value
		q.cast(cl, float64(cl.requests)/float64(c.scale))
	}
}

// cast sets the part of its client's vote that a claim gives to its job.
func (q *queue) cast(cl *claim, part float64) {
	vote := max(int64(math.Round(part*wholeVote)), 1)
	if vote != cl.vote {
		cl.job.votes += vote - cl.vote
		cl.vote = vote
		q.place(cl.job)
	}
}

// byWaiters puts the client with the most waiters first.
type byWaiters struct{}

func (byWaiters) before(a, b *client) bool { return a.waiters.len > b.waiters.len }
func (byWaiters) slot(c *client) *int      { return &c.slot }
