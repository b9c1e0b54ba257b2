package store

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func mustOpen(t *testing.T, url string) *Store {
	t.Helper()
	s, err := Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

const blue, green = "http://blue", "http://green"

// mustShard returns the records of a gate in front of blue.
func mustShard(t *testing.T, url string) *Shard {
	t.Helper()
	return mustOpen(t, url).Shard("", blue)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustExec(t *testing.T, s *Store, statement string, args ...any) {
	t.Helper()
	must(t, s.write(t.Context(), func(q session) error { return q.exec(statement, args...) }))
}

func TestReplicasMigrateTogether(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				s, err := Open(t.Context(), url)
				if err == nil {
					err = errors.Join(s.Ready(t.Context()), s.Close())
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	})
}

func TestNewerStoreIsRefused(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s := mustOpen(t, url)
		for _, row := range []struct{ table, line string }{{"migrations", "warm"}, {"migrations", "unheard of"}, {"river_migration", "main"}} {
			mustExec(t, s, `INSERT INTO gatekeeper.`+row.table+` (line, version) VALUES ($1, 99)`, row.line)
			if _, err := Open(t.Context(), url); !errors.Is(err, ErrNewer) {
				t.Errorf("with %v at 99: got %v, want ErrNewer", row, err)
			}
			mustExec(t, s, `DELETE FROM gatekeeper.`+row.table+` WHERE version = 99`)
		}
	})
}

func TestBadURLIsRefusedWithoutItsPassword(t *testing.T) {
	dir := t.TempDir()
	text := filepath.Join(dir, "notes.txt")
	must(t, os.WriteFile(text, []byte(strings.Repeat("not a database\n", 100)), 0o600))
	for url, want := range map[string]string{
		"":                                 "want sqlite:FILE or postgres://",
		"mysql://u:hunter2@127.0.0.1/db":   "want sqlite:FILE or postgres://",
		"sqlite:":                          "want sqlite:FILE",
		"sqlite::memory:":                  "want sqlite:FILE",
		"sqlite:" + dir:                    "not a regular file",
		"sqlite:" + dir + "/missing/state": "no such file",
		"sqlite:" + text:                   "not a database",
		"postgres://u:hunter2/@127.0.0.1":  "percent-encoded",
		"postgres://u:1#hunter2@127.0.0.1": "percent-encoded",
		"postgres:u:hunter2@127.0.0.1":     "percent-encoded",
		"postgres://u:hunter2@127.0.0.1/db?sslmode=maybe&password=hunter2": "sslmode",
	} {
		_, err := Open(t.Context(), url)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q): got %v, want %q and no password", url, err, want)
		}
	}
}

func TestSQLiteFilesArePrivate(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "made before"), nil, 0o644))
	mustOpen(t, "sqlite:"+filepath.Join(dir, "made before"))
	mustOpen(t, " SQLite://"+filepath.Join(dir, "new 100%#")+" ")
	files, err := os.ReadDir(dir)
	must(t, err)
	if len(files) != 6 {
		t.Errorf("got %v, want two databases with two logs each", files)
	}
	for _, f := range files {
		info, err := f.Info()
		must(t, err)
		if got := info.Mode().Perm(); got != 0o600 {
			t.Errorf("%s: got mode %v, want 0600", f.Name(), got)
		}
	}
}

func TestPostgresConnections(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t)
	ctx := t.Context()

	t.Run("an unknown user or database stops the start", func(t *testing.T) {
		for _, url := range []string{"postgres://stranger@" + server.Addr() + "/postgres", "postgres://postgres@" + server.Addr() + "/typo"} {
			if _, err := Open(ctx, url); err == nil || !strings.Contains(err.Error(), "does not exist") {
				t.Errorf("Open(%q): got %v, want the server's refusal", url, err)
			}
		}
	})
	t.Run("a schema made by the operator is enough", func(t *testing.T) {
		url := server.NewDatabase(t)
		db, err := sql.Open("pgx", url)
		must(t, err)
		defer db.Close()
		_, err = db.ExecContext(ctx, `CREATE ROLE modest LOGIN; CREATE SCHEMA gatekeeper AUTHORIZATION modest`)
		must(t, err)
		must(t, mustOpen(t, strings.Replace(url, "postgres@", "modest@", 1)).Ready(ctx))
	})
	t.Run("the fourth is the fleet's", func(t *testing.T) {
		s := mustOpen(t, server.NewDatabase(t))
		for range s.db.Stats().MaxOpenConnections {
			conn, err := s.db.Conn(ctx)
			must(t, err)
			defer conn.Close()
		}
		var n int
		must(t, s.reserved.QueryRowContext(ctx, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'gatekeeper'`).Scan(&n))
		if n != 4 {
			t.Errorf("got %d connections, want 4", n)
		}
	})
	t.Run("a late or emptied database is migrated", func(t *testing.T) {
		server.Stop()
		s := mustOpen(t, server.URL())
		if s.Ready(ctx) == nil {
			t.Fatal("ready without a database")
		}
		server.Start()
		mustExec(t, s, `DROP SCHEMA gatekeeper CASCADE`)
		const use = `DELETE FROM gatekeeper.shapes`
		if s.write(ctx, func(q session) error { return q.exec(use) }) == nil {
			t.Fatal("the tables outlived their schema")
		}
		mustExec(t, s, use)
	})
}
