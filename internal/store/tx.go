package store

import (
	"cmp"
	"context"
	"database/sql"
	"strings"
)

// A session runs statements in the store's dialect, in a transaction or not.
// It lives no longer than the call that made it, whose context it holds.
type session struct {
	ctx     context.Context
	rewrite *strings.Replacer
	shard   int64   // in a [Shard]'s session; 0 if it has no records yet
	tx      *sql.Tx // nil when reading
	on      interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
}

// read calls f outside a transaction, so that it holds up no writer.
func (s *Store) read(ctx context.Context, f func(session) error) error { return s.on(ctx, s.db, f) }

// lease calls f on the reserved connection, where there is one. Each statement
// commits by itself, and takes no lock that warming may hold.
func (s *Store) lease(ctx context.Context, f func(session) error) error {
	return s.on(ctx, cmp.Or(s.reserved, s.db), f)
}

func (s *Store) on(ctx context.Context, db *sql.DB, f func(session) error) error {
	if err := s.Ready(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, txTimeout)
	defer cancel()
	return s.noticing(f(session{ctx: ctx, rewrite: s.rewrite, on: db}))
}

// write calls f in a transaction, and commits it if f succeeds. Writers take
// turns, across processes and on both databases, so f needs no care for races.
func (s *Store) write(ctx context.Context, f func(session) error) error {
	if err := s.Ready(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, txTimeout)
	defer cancel()
	return s.noticing(s.locked(ctx, f))
}

func (s *Store) locked(ctx context.Context, f func(session) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It has nothing to add to f's error.
	q := session{ctx: ctx, rewrite: s.rewrite, tx: tx, on: tx}
	if s.lock != "" {
		if err := q.exec(s.lock); err != nil {
			return err
		}
	}
	if err := f(q); err != nil {
		return err
	}
	return tx.Commit()
}

func (q session) exec(statement string, args ...any) error {
	_, err := q.change(statement, args...)
	return err
}

// change runs a statement and returns how many rows it changed.
func (q session) change(statement string, args ...any) (int64, error) {
	result, err := q.on.ExecContext(q.ctx, q.rewrite.Replace(statement), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (q session) row(query string, args ...any) *sql.Row {
	return q.on.QueryRowContext(q.ctx, q.rewrite.Replace(query), args...)
}

// collect returns a T for each row of a query. fields lists where in a T the
// columns go.
func collect[T any](q session, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.on.QueryContext(q.ctx, q.rewrite.Replace(query), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var one T
		if err := rows.Scan(fields(&one)...); err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}

// column returns the values of a query that has one column.
func column[T any](q session, query string, args ...any) ([]T, error) {
	return collect(q, func(value *T) []any { return []any{value} }, query, args...)
}
