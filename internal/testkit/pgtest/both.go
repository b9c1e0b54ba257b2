package pgtest

import (
	"path/filepath"
	"testing"
)

// OnBoth runs a test twice, in parallel with others, with the URL of an empty
// store: one in SQLite and one in PostgreSQL.
func OnBoth(t *testing.T, test func(t *testing.T, url string)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		test(t, "sqlite:"+filepath.Join(t.TempDir(), "state.db"))
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		test(t, New(t).URL())
	})
}
