package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/words"
)

func firstRows[T any](rows []T) []T { return rows[:min(len(rows), statusRows)] }

// A table prints aligned columns. Flush reports any error.
type table struct{ *tabwriter.Writer }

func newTable(out io.Writer) table { return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (t table) section(cells ...string) {
	t.row()
	t.row(cells...)
}

// row quotes a cell that a terminal would act on: tables and clients are named
// by whoever sends a request.
func (t table) row(cells ...string) {
	for i, cell := range cells {
		if strings.ContainsFunc(cell, func(r rune) bool { return !strconv.IsPrint(r) }) {
			cells[i] = strconv.Quote(cell)
		}
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

func tableName(name string) string { return cmp.Or(name, "(no table)") }

func spanOf(seconds float64) string { return words.Span(time.Duration(seconds * float64(time.Second))) }
