package sim

import (
	"strconv"
	"strings"
)

// Shape names what a client follows.
type Shape struct{ Table, Where string }

// Subquery reports whether the where clause has one.
func (s Shape) Subquery() bool { return strings.Contains(strings.ToLower(s.Where), "select") }

// Row is one of the rows that a client holds. It is the same whichever instance
// it came from.
type Row struct {
	Shape string // a hash of the definition under which it was served
	ID    int    // up to 0 for the table's first rows, and from 1 for writes
}

func rowsOf(def definition, cost Snapshot, writes int) []Row {
	first, _ := layout(cost.Bytes)
	rows, hash := make([]Row, first+writes), def.hash()
	for i := range rows {
		rows[i] = Row{hash, i + 1 - first}
	}
	return rows
}

// Tables returns the n table names t0, t1 and so on.
func Tables(n int) []string {
	tables := make([]string, n)
	for i := range tables {
		tables[i] = "t" + strconv.Itoa(i)
	}
	return tables
}

// Shapes returns n shapes of one table.
func Shapes(table string, n int) []Shape { return numbered(table, n, "owner = ", "") }

// Subqueries returns n shapes of one table that have a subquery.
func Subqueries(table string, n int) []Shape {
	return numbered(table, n, "project IN (SELECT id FROM projects WHERE owner = ", ")")
}

func numbered(table string, n int, before, after string) []Shape {
	shapes := make([]Shape, n)
	for i := range shapes {
		shapes[i] = Shape{table, before + strconv.Itoa(i) + after}
	}
	return shapes
}

// Subscribers returns a client with no data for each table.
func Subscribers(tables ...string) []Client {
	clients := make([]Client, len(tables))
	for i, table := range tables {
		clients[i].Table = table
	}
	return clients
}

// Newcomers returns a client with no data for each shape.
func Newcomers(shapes ...Shape) []Client {
	clients := make([]Client, len(shapes))
	for i, shape := range shapes {
		clients[i].Shape = shape
	}
	return clients
}
