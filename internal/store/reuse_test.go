package store

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestReusedQueryDoesNotDisturbItsOpenRows(t *testing.T) {
	s := mustOpen(t, "sqlite:"+filepath.Join(t.TempDir(), "state.db"))
	const query = `SELECT value FROM json_each($1)`
	var got []int
	must(t, s.write(t.Context(), func(q session) error {
		var outer, inner int
		must(t, q.row(query, "[0]").Scan(&inner))
		rows, err := q.tx.QueryContext(q.ctx, query, "[1, 2]")
		must(t, err)
		defer rows.Close()
		for rows.Next() {
			must(t, rows.Scan(&outer))
			if q.row(query, "not JSON").Scan(&inner) == nil {
				t.Error("a bad argument gave no error")
			}
			must(t, q.row(query, "[7]").Scan(&inner))
			got = append(got, outer, inner)
		}
		return rows.Err()
	}))
	if want := []int{1, 7, 2, 7}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
