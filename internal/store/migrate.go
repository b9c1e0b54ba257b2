package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/riverqueue/river/rivermigrate"
)

// ErrNewer means that a later version has migrated the store.
var ErrNewer = errors.New("it was written by a newer version of gatekeeper: upgrade, or use another store")

// migrationTimeout leaves time to copy the shapes of a large store.
const migrationTimeout = 5 * time.Minute

// A migration is one attempt to bring the store up to date.
type migration struct {
	done chan struct{}
	err  error // set before done is closed
}

// Ready migrates the store unless that has been done, when it costs nothing.
// The end of ctx ends only the wait: a caller with a short deadline must not
// keep a long migration from ever finishing.
func (s *Store) Ready(ctx context.Context) error {
	if s.migrated.Load() {
		return nil
	}
	m := s.startMigration()
	select {
	case <-m.done:
		return m.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startMigration returns the attempt that is under way, or else a new one.
func (s *Store) startMigration() *migration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.migration != nil {
		return s.migration
	}
	m := &migration{done: make(chan struct{})}
	s.migration = m
	go func() {
		defer close(m.done)
		if err := s.migrate(s.open); err != nil {
			m.err = fmt.Errorf("open the store: %w", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.migrated.Store(m.err == nil)
		s.migration = nil
	}()
	return m
}

// stopMigration ends the attempt that is under way, and makes later ones fail.
func (s *Store) stopMigration() {
	s.cancel()
	s.mu.Lock()
	m := s.migration
	s.mu.Unlock()
	if m != nil {
		<-m.done
	}
}

// lines returns the migrations of each group of tables. A line's version is
// the number of its migrations that have been applied, so a released
// migration is never edited: another is appended.
func (s *Store) lines() map[string][]string {
	lines := map[string][]string{"warm": {warmTables, shardTables}}
	if s.Postgres() {
		lines["fleet"] = []string{fleetTables}
	}
	return lines
}

// migrate holds the writers' lock throughout, so replicas may start together.
func (s *Store) migrate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, migrationTimeout)
	defer cancel()
	if s.Postgres() {
		// This commits first, for River's migrations to see.
		if err := s.locked(ctx, createSchema); err != nil {
			return err
		}
	}
	return s.locked(ctx, func(q session) error {
		lines := s.lines()
		applied, err := appliedVersions(q)
		if err != nil {
			return err
		}
		for line, version := range applied {
			if known := len(lines[line]); version > known {
				return fmt.Errorf("its %s tables are at version %d, and this program knows %d: %w", line, version, known, ErrNewer)
			}
		}
		if err := s.migrateRiver(q); err != nil {
			return err
		}
		for line, migrations := range lines {
			for version := applied[line]; version < len(migrations); version++ {
				if err := q.exec(migrations[version]); err != nil {
					return fmt.Errorf("migrate the %s tables to version %d: %w", line, version+1, err)
				}
				if err := q.exec(`INSERT INTO gatekeeper.migrations VALUES ($1, $2)`, line, version+1); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// createSchema looks first, because even IF NOT EXISTS needs a privilege that
// a careful operator, having made the schema, withholds.
func createSchema(q session) error {
	var exists bool
	if err := q.row(`SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, schema).Scan(&exists); err != nil || exists {
		return err
	}
	return q.exec(`CREATE SCHEMA ` + schema)
}

func appliedVersions(q session) (map[string]int, error) {
	err := q.exec(`CREATE TABLE IF NOT EXISTS gatekeeper.migrations (line text, version integer, PRIMARY KEY (line, version))`)
	if err != nil {
		return nil, err
	}
	type row struct {
		line    string
		version int
	}
	rows, err := collect(q, func(r *row) []any { return []any{&r.line, &r.version} },
		`SELECT line, max(version) FROM gatekeeper.migrations GROUP BY line`)
	applied := make(map[string]int)
	for _, r := range rows {
		applied[r.line] = r.version
	}
	return applied, err
}

func (s *Store) migrateRiver(q session) error {
	migrator, err := rivermigrate.New[*sql.Tx](s.river, &rivermigrate.Config{Schema: s.schema, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if s.Postgres() {
		// On other connections: some of these must commit before the next.
		_, err = migrator.Migrate(q.ctx, rivermigrate.DirectionUp, nil)
	} else {
		_, err = migrator.MigrateTx(q.ctx, q.tx, rivermigrate.DirectionUp, nil) //nolint:staticcheck // Deprecated for PostgreSQL's sake; SQLite's only lock is this transaction.
	}
	if err != nil {
		return err
	}
	var version int
	if err := q.row(`SELECT max(version) FROM gatekeeper.river_migration WHERE line = 'main'`).Scan(&version); err != nil {
		return err
	}
	if known := len(migrator.AllVersions()); version > known {
		return fmt.Errorf("its queue is at version %d, and this program knows %d: %w", version, known, ErrNewer)
	}
	return nil
}
