package admission

import "math"

const (
	// maxIdleTables is how many tables are remembered while nothing uses them.
	maxIdleTables = 1024
	unlimited     = math.MaxInt
)

// A catalog holds the tables that are in use, and those that were last.
type catalog struct {
	tables map[string]*table
	idle   list[*table] // longest idle first
	limits map[string]int
	// perTable is the limit of the tables that are not listed, unless it is zero.
	perTable int
}

// A table holds its two kinds, and the places that they share.
type table struct {
	plain, subquery kind
	limit, taken    int
	uses            int // by jobs and permits
	idle            link[*table]
}

func (t *table) kinds() [2]*kind { return [...]*kind{&t.plain, &t.subquery} }

func (t *table) full() bool { return t.taken >= t.limit }

func (t *table) kind(id Kind) *kind {
	if id.Subquery {
		return &t.subquery
	}
	return &t.plain
}

// use returns the kind, which stays in the catalog until a matching drop.
func (c *catalog) use(id Kind) *kind {
	t := c.tables[id.Table]
	switch {
	case t == nil:
		t = c.add(id.Table)
	case t.uses == 0:
		c.idle.remove(&t.idle)
	}
	t.uses++
	return t.kind(id)
}

// open reports whether the kind may have another permit.
func (c *catalog) open(id Kind) bool {
	if t := c.tables[id.Table]; t != nil {
		return t.kind(id).open()
	}
	return c.limit(id.Table) > 0
}

func (c *catalog) drop(k *kind) {
	t := k.table
	if t.uses--; t.uses > 0 {
		return
	}
	c.idle.push(&t.idle, t)
	if c.idle.len > maxIdleTables {
		oldest := c.idle.first.value
		c.idle.remove(&oldest.idle)
		delete(c.tables, oldest.plain.Table)
	}
}

func (c *catalog) add(name string) *table {
	if c.tables == nil {
		c.tables = make(map[string]*table)
	}
	t := &table{limit: c.limit(name)}
	t.plain = kind{Kind: Kind{Table: name}, table: t, cost: assumedCost, share: unlimited}
	t.subquery = kind{Kind: Kind{Table: name, Subquery: true}, table: t, cost: assumedCost, share: unlimited}
	c.tables[name] = t
	return t
}

func (c *catalog) limit(table string) int {
	if n, ok := c.limits[table]; ok {
		return n
	}
	if c.perTable > 0 && table != "" {
		return c.perTable
	}
	return unlimited
}
