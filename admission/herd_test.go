package admission

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

// A task is one job of a herd. Its first client acquires, and the others support.
type task struct {
	table    string
	work     time.Duration
	clients  []string
	priority Priority
	after    time.Duration // when it arrives
}

// A herd is tasks, and the upstream that they are sent to.
type herd struct {
	tasks       []task
	pool, cores int
	distance    time.Duration // a round trip, of which each task makes two
	limits      map[string]int
}

// An outcome is how a herd fared.
type outcome struct {
	ratio   float64 // of the time taken to the least possible
	took    time.Duration
	floor   time.Duration
	longest time.Duration            // wait for a connection
	waits   map[string]time.Duration // of each client, until its last task was done
	tables  map[string]time.Duration // the same for each table
}

func (h herd) run(t *testing.T) outcome {
	var (
		b     = adaptive()
		db    = newDatabase(h.pool, h.cores)
		out   = outcome{waits: map[string]time.Duration{}, tables: map[string]time.Duration{}}
		start = time.Now()
		mu    sync.Mutex
		wg    sync.WaitGroup
	)
	b.SetTableLimits(h.limits)
	for i, task := range h.tasks {
		out.floor += task.work / time.Duration(cmp.Or(h.cores, h.pool))
		wg.Go(func() {
			time.Sleep(task.after + time.Duration(i)*time.Microsecond) // fixes the order of arrival
			ticket := Ticket{Job: uint64(i + 1), Kind: Kind{Table: task.table}, Priority: task.priority}
			for _, ticket.Client = range task.clients[1:] {
				defer b.Support(ticket)()
			}
			ticket.Client = task.clients[0]
			p, err := b.Acquire(t.Context(), ticket)
			if err != nil {
				t.Error(err)
				return
			}
			defer p.Release()
			p.Travel(2 * h.distance)
			time.Sleep(h.distance / 2)
			db.run(task.work)
			time.Sleep(h.distance * 3 / 2)
			p.Answered(Created)

			mu.Lock()
			defer mu.Unlock()
			out.tables[task.table] = time.Since(start) - task.after
			for _, client := range task.clients {
				out.waits[client] = time.Since(start) - task.after
			}
		})
	}
	wg.Wait()
	out.took, out.longest = time.Since(start), db.longest
	out.ratio = float64(out.took) / float64(out.floor)
	return out
}

// mean returns the mean wait of the clients whose names begin with the letter.
func (o outcome) mean(letter byte) time.Duration {
	var sum, n time.Duration
	for client, wait := range o.waits {
		if client[0] == letter {
			sum, n = sum+wait, n+1
		}
	}
	return sum / n
}

// A mix draws tasks.
type mix struct {
	tasks    int
	tables   int           // zero gives each task its own
	from, to time.Duration // the tables' costs, evenly spread on a logarithmic scale
	noise    float64       // the deviation of the logarithm of a task's cost in its table
	popular  int           // how many tasks have up to 150 clients
	each     int           // tasks for each client, if more than one
}

func (m mix) draw(seed uint64) []task {
	rng := rand.New(rand.NewPCG(seed, 15))
	tasks, tables := make([]task, m.tasks), cmp.Or(m.tables, m.tasks)
	for i := range tasks {
		table := i % tables
		position := float64(table) / float64(max(tables-1, 1))
		work := float64(m.from) * math.Pow(float64(cmp.Or(m.to, m.from))/float64(m.from), position)
		tasks[i] = task{
			table:   fmt.Sprint("t", table),
			work:    time.Duration(work * math.Exp(m.noise*rng.NormFloat64())),
			clients: []string{fmt.Sprint("c", i/max(m.each, 1))},
		}
	}
	for rank, i := range rng.Perm(m.tasks)[:m.popular] {
		for n := range int(149 / math.Sqrt(float64(rank+1))) {
			tasks[i].clients = append(tasks[i].clients, fmt.Sprint("c", i, "-", n))
		}
	}
	rng.Shuffle(len(tasks), func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
	return tasks
}

// ideal returns the clients' mean wait if all costs are known and the pool serves
// one group after another, the most clients for the least work first. A group is
// the tasks of one first client.
func (h herd) ideal() time.Duration {
	type group struct {
		tasks []task
		work  time.Duration
	}
	byClient := map[string]group{}
	for _, t := range h.tasks {
		g := byClient[t.clients[0]]
		byClient[t.clients[0]] = group{append(g.tasks, t), g.work + t.work}
	}
	var groups []group
	for _, g := range byClient {
		groups = append(groups, g)
	}
	each := func(g group) time.Duration { return g.work / time.Duration(len(g.tasks[0].clients)) }
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(each(a), each(b)) })

	free := make([]time.Duration, h.pool)
	out := outcome{waits: map[string]time.Duration{}}
	for _, g := range groups {
		for _, t := range g.tasks {
			i := slices.Index(free, slices.Min(free))
			free[i] += t.work
			for _, client := range t.clients {
				out.waits[client] = max(out.waits[client], free[i]+2*h.distance)
			}
		}
	}
	return out.mean('c')
}
