// Package store keeps what must outlive a gate, in SQLite or PostgreSQL: the
// shapes in use, the runs that warm them, switches, and a fleet's leases. All of
// these belong to a [Shard], and no shard sees another's.
//
// One set of statements serves both databases. They name their tables in the
// schema "gatekeeper", the database's clock as {now}, the larger of two values as
// {greatest}, and the function that makes rows of a JSON array as {each}; a
// dialect rewrites these. All but the fleet's tables hold times as Unix
// milliseconds.
package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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
	// reserved is one more connection, for the fleet and for switches, so that
	// their leases never wait behind warming. It is nil on SQLite.
	reserved *sql.DB

	open     context.Context // ends at Close
	cancel   context.CancelFunc
	migrated atomic.Bool

	mu        sync.Mutex
	migration *migration // under way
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
	s.open, s.cancel = context.WithCancel(context.WithoutCancel(ctx))

	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	err = s.Ready(ctx)
	if errors.Is(err, ErrNewer) || err != nil && ctx.Err() == nil && !s.transient(err) {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Postgres reports whether the store is in PostgreSQL.
func (s *Store) Postgres() bool { return s.reserved != nil }

// Close closes the store's connections.
func (s *Store) Close() error {
	s.stopMigration()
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
