package order

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// A user follows some shapes from one address, and is in sync when all of them are.
type user struct {
	shapes []sim.Shape
	urgent bool          // sends the high priority
	join   time.Duration // after the others; if any user has one, only those are timed
}

// A workload is users, and what their shapes cost.
type workload struct {
	users []user
	costs map[sim.Shape]sim.Snapshot
}

// A table is some shapes that cost about the same.
type table struct {
	name   string
	shapes int
	cost   sim.Snapshot
}

// spread returns n tables that have about the given number of shapes in all. Their
// costs rise evenly on a logarithmic scale, and the dearer have fewer shapes.
func spread(n, shapes int, from, to time.Duration) []table {
	tables, sum := make([]table, n), 0.0
	cost := func(i int) float64 { return math.Pow(float64(to)/float64(from), float64(i)/float64(n-1)) }
	for i := range n {
		sum += 1 / math.Sqrt(cost(i))
	}
	for i := range n {
		tables[i] = table{
			name:   fmt.Sprint("t", i),
			shapes: int(math.Round(float64(shapes) / math.Sqrt(cost(i)) / sum)),
			cost:   sim.Snapshot{Time: time.Duration(float64(from) * cost(i))},
		}
	}
	return tables
}

// A mix describes a workload.
type mix struct {
	tables []table
	// noise is the deviation of the logarithm of a shape's cost within its table.
	noise float64
	// each is how many shapes a user has, drawn at random; default one.
	each int
	// popular shapes, drawn at random, have further users. The nth has up to
	// most/n^skew in all.
	popular, most int
	skew          float64
}

func (m mix) draw(rng *rand.Rand) workload {
	w := workload{costs: map[sim.Shape]sim.Snapshot{}}
	var shapes []sim.Shape
	for _, t := range m.tables {
		for _, shape := range sim.Shapes(t.name, t.shapes) {
			cost := t.cost
			cost.Time = time.Duration(float64(cost.Time) * math.Exp(m.noise*rng.NormFloat64()))
			w.costs[shape], shapes = cost, append(shapes, shape)
		}
	}
	shuffle(rng, shapes)
	for own := range slices.Chunk(shapes, cmp.Or(m.each, 1)) {
		w.users = append(w.users, user{shapes: own})
	}
	for n := range m.popular {
		further := int(float64(m.most)/math.Pow(float64(n+1), m.skew)) - 1
		w.users = append(w.users, slices.Repeat([]user{{shapes: shapes[n : n+1]}}, max(further, 0))...)
	}
	shuffle(rng, w.users)
	return w
}

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, seed)) }

func shuffle[T any](rng *rand.Rand, s []T) {
	rng.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}

// add gives each shape of the table a user like the model.
func (w *workload) add(t table, model user) {
	for _, shape := range sim.Shapes(t.name, t.shapes) {
		model.shapes, w.costs[shape] = []sim.Shape{shape}, t.cost
		w.users = append(w.users, model)
	}
}

// floor returns the least time in which so many workers can make all snapshots,
// and the longest of those.
func (w workload) floor(workers int) (floor, longest time.Duration) {
	for _, cost := range w.costs {
		floor, longest = floor+cost.Time, max(longest, cost.Time)
	}
	return floor / time.Duration(workers), longest
}

// ideal returns the users' mean time out of sync if every cost is known beforehand,
// and the workers take first what brings the most users back for the least work.
// Users must have all their shapes in common, or none.
func (w workload) ideal(workers int) time.Duration {
	type group struct {
		shapes []sim.Shape
		users  time.Duration
		work   time.Duration
	}
	var groups []*group
	byShape := map[sim.Shape]*group{}
	for _, u := range w.users {
		g := byShape[u.shapes[0]]
		if g == nil {
			g = &group{shapes: u.shapes}
			for _, shape := range u.shapes {
				g.work += w.costs[shape].Time
			}
			byShape[u.shapes[0]], groups = g, append(groups, g)
		}
		g.users++
	}
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Compare(a.work/a.users, b.work/b.users) })

	var sum time.Duration
	free := make([]time.Duration, workers)
	for _, g := range groups {
		var done time.Duration
		for _, shape := range g.shapes {
			i := slices.Index(free, slices.Min(free))
			free[i] += w.costs[shape].Time
			done = max(done, free[i])
		}
		sum += done * g.users
	}
	return sum / time.Duration(len(w.users))
}
