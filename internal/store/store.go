// Package store keeps what must outlive a gate, in SQLite or PostgreSQL: the
// shapes in use, the runs that warm them, and a fleet's leases.
//
// One set of statements serves both databases. They name their tables in the
// schema "gatekeeper", the database's clock as {now}, and the function that
// makes rows of a JSON array as {each}; a dialect rewrites these.
// The warm tables hold times as Unix milliseconds.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
)

const (
	// openTimeout is how long a silent database can hold up a start.
	openTimeout = 5 * time.Second
	// txTimeout bounds every transaction, and so how long one holds the lock.
	txTimeout = 30 * time.Second
)

// Store is safe for concurrent use, also by many processes. While its
// database is away its methods fail; they work again when it returns.
type Store struct {
	dialect
	db *sql.DB
	// reserved is one more connection, for the fleet alone, so that its leases
	// never wait behind warming. It is nil on SQLite.
	reserved *sql.DB

	migrating chan struct{} // a mutex whose wait can be cancelled
	migrated  atomic.Bool
}

// dialect is all that differs between the databases.
type dialect struct {
	river   riverdriver.Driver[*sql.Tx]
	schema  string
	rewrite *strings.Replacer
	// lock is a statement that makes a transaction the only writer.
	lock string
	// transient reports whether an error may pass without an operator's help.
	transient func(error) bool
}

// Open opens and migrates the store at a URL of the form sqlite:FILE or
// postgres://…. A database that is merely unreachable is no error: it is
// migrated at its first use. A bad URL, a refused login and a store from a
// newer version are errors. No error quotes a password.
func Open(ctx context.Context, url string) (*Store, error) { return open(ctx, url, true) }

// OpenExisting is Open, but a SQLite file that is missing is an error. To a
// reader, a mistyped path would otherwise look like a store with nothing in it.
func OpenExisting(ctx context.Context, url string) (*Store, error) { return open(ctx, url, false) }

func open(ctx context.Context, url string, create bool) (*Store, error) {
	var (
		s   *Store
		err error
	)
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), ":")
	switch strings.ToLower(scheme) {
	case "sqlite":
		s, err = openSQLite(rest, create)
	case "postgres", "postgresql":
		s, err = openPostgres("postgres:" + rest)
	default:
		err = errors.New("want sqlite:FILE or postgres://USER@HOST/DATABASE")
	}
	if err != nil {
		return nil, err
	}
	s.migrating = make(chan struct{}, 1)

	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	err = s.Ready(ctx)
	if errors.Is(err, ErrNewer) || err != nil && ctx.Err() == nil && !s.transient(err) {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Ready migrates the store unless that has been done, when it costs nothing.
func (s *Store) Ready(ctx context.Context) error {
	if s.migrated.Load() {
		return nil
	}
	select {
	case s.migrating <- struct{}{}:
		defer func() { <-s.migrating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.migrated.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, txTimeout)
	defer cancel()
	if err := s.migrate(ctx); err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	s.migrated.Store(true)
	return nil
}

// Postgres reports whether the store is in PostgreSQL.
func (s *Store) Postgres() bool { return s.reserved != nil }

// NewQueue returns a River client whose jobs are in the store. It sets the
// config's Schema.
func (s *Store) NewQueue(config *river.Config) (*river.Client[*sql.Tx], error) {
	config.Schema = s.schema
	return river.NewClient(s.river, config)
}

// Close closes the store's connections.
func (s *Store) Close() error {
	if s.Postgres() {
		return errors.Join(s.db.Close(), s.reserved.Close())
	}
	return s.db.Close()
}

// noticing returns err. If err says that the tables are gone, as when the
// database was replaced by an empty one, the next use migrates again.
func (s *Store) noticing(err error) error {
	if tablesMissing(err) {
		s.migrated.Store(false)
	}
	return err
}
