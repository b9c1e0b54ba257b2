package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Table shows related cases under the same columns.
type Table struct {
	Name    string // of its markers in the docs
	Columns []Figure
	Cases   []Case
}

// A Case is a group of rows, one for each peer that was measured.
type Case struct {
	Name    string
	Peers   []string
	Targets []Target
}

// Markdown renders the cases that have results, aligned so that it also reads
// in a terminal. A cell is the median of its runs; the first column adds their
// range. It returns "" if there are none.
func (t Table) Markdown(results Results) string {
	var ratios []string
	for _, c := range t.Cases {
		for _, target := range c.Targets {
			if target.column && !slices.Contains(ratios, target.name) {
				ratios = append(ratios, target.name)
			}
		}
	}
	head := []string{"Case", "Through", "Runs"}
	for _, f := range t.Columns {
		head = append(head, string(f))
	}
	rows := [][]string{slices.Concat(head, ratios)}

	for _, c := range t.Cases {
		runs, label := results[c.Name], "`"+c.Name+"`"
		for _, peer := range c.Peers {
			if len(runs[peer]) == 0 {
				continue
			}
			row := []string{label, peer, strconv.Itoa(len(runs[peer]))}
			for i, f := range t.Columns {
				row = append(row, cell(runs.Values(peer, f), i == 0))
			}
			derived := make([]string, len(ratios))
			if peer == Subject {
				row[1], derived = "**"+peer+"**", c.ratios(runs, ratios)
			}
			rows, label = append(rows, append(row, derived...)), ""
		}
	}
	if len(rows) == 1 {
		return ""
	}
	return align(rows)
}

// ratios returns the subject's cells for the named columns of ratios.
func (c Case) ratios(runs Runs, names []string) []string {
	cells := make([]string, len(names))
	for _, target := range c.Targets {
		if target.column {
			cells[slices.Index(names, target.name)] = cell(target.values(runs), true)
		}
	}
	return cells
}

func cell(values []float64, withRange bool) string {
	if len(values) == 0 {
		return ""
	}
	text := Number(Median(values))
	if low, high := Number(slices.Min(values)), Number(slices.Max(values)); withRange && low != high {
		text += " (" + low + " to " + high + ")"
	}
	return text
}

// Number formats v with about three digits, and commas between thousands.
func Number(v float64) string {
	switch size := math.Abs(v); {
	case size >= 999.5 && !math.IsInf(v, 0):
		digits := strconv.FormatFloat(v, 'f', 0, 64)
		for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
			digits = digits[:i] + "," + digits[i:]
		}
		return digits
	case size >= 100 || v == math.Trunc(v):
		return strconv.FormatFloat(v, 'f', 0, 64)
	case size >= 10:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	return strconv.FormatFloat(v, 'f', 2, 64)
}

// align lays out rows under their head, leaving out columns that are empty.
func align(rows [][]string) string {
	lines := make([]string, len(rows))
	var rule strings.Builder
	for col := range rows[0] {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[col] != "" }) {
			continue
		}
		width := 0
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(row[col]))
		}
		format, dashes := "| %*s ", strings.Repeat("-", width+1)+":"
		if col < 2 {
			format, dashes = "| %-*s ", strings.Repeat("-", width+2)
		}
		for i, row := range rows {
			lines[i] += fmt.Sprintf(format, width, row[col])
		}
		rule.WriteString("|" + dashes)
	}
	return strings.Join(slices.Insert(lines, 1, rule.String()), "|\n") + "|\n"
}

// Splice replaces what stands between <!-- bench:name --> and the next
// <!-- /bench --> in doc.
func Splice(doc, name, content string) (string, error) {
	opening, closing := "<!-- bench:"+name+" -->\n", "<!-- /bench -->"
	before, rest, opened := strings.Cut(doc, opening)
	_, after, closed := strings.Cut(rest, closing)
	if !opened || !closed {
		return "", fmt.Errorf("no markers for the table %q", name)
	}
	return before + opening + "\n" + content + "\n" + closing + after, nil
}
