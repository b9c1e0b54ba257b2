// Package postgres makes the simulator's snapshots real: each is a SELECT on a
// PostgreSQL server, whose rows are read and dropped.
//
//	pg, err := postgres.Open(ctx, url, 16, map[string]int{"todos": 10_000, "events": 1_000_000})
//	defer pg.Close()
//	electric := sim.New(sim.Options{Pool: 16, Database: sim.NewDatabase(sim.DatabaseOptions{Query: pg.Query})})
//
// The tables have the columns that [sim.Shapes] and [sim.Subqueries] filter on, and
// no index, so a snapshot costs in proportion to its table.
package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// owners is among how many each table's rows are divided.
const owners = 100

// Database is a pool of connections to tables that [Open] has filled.
type Database struct{ pool *pgxpool.Pool }

// Open creates tables with the given numbers of rows, in an empty database that is
// there to be thrown away. It keeps up to conns connections, which should be the
// simulator's [sim.Options.Pool].
func Open(ctx context.Context, url string, conns int32, tables map[string]int) (*Database, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the database's URL: %w", err)
	}
	config.MaxConns = conns
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // Every shape is another statement.
	// Electric reads through a cursor, which PostgreSQL never runs in parallel.
	config.ConnConfig.RuntimeParams["max_parallel_workers_per_gather"] = "0"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("connect to the database: %w", err)
	}
	db := &Database{pool}
	if err := db.fill(ctx, tables); err != nil {
		db.Close()
		return nil, fmt.Errorf("fill the tables: %w", err)
	}
	return db, nil
}

func (db *Database) fill(ctx context.Context, tables map[string]int) error {
	statements := []string{fmt.Sprintf("CREATE TABLE projects AS SELECT id, id AS owner FROM generate_series(0, %d) id", owners-1)}
	for name, rows := range tables {
		statements = append(statements, fmt.Sprintf(
			"CREATE UNLOGGED TABLE %s AS SELECT id, id %% %d AS owner, id %% %[2]d AS project, md5(id::text) AS title FROM generate_series(1, %d) id",
			pgx.Identifier{name}.Sanitize(), owners, rows))
	}
	// Without the vacuum, the first scan of each table would also write to it.
	for _, statement := range append(statements, "VACUUM ANALYZE") {
		if _, err := db.pool.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Query is a [sim.DatabaseOptions.Query]. Like Electric it has the server encode
// the rows as JSON, in a read-only transaction. The where clause is run as SQL
// unchecked, so the simulator must only serve clients that are trusted.
func (db *Database) Query(ctx context.Context, shape sim.Shape, firstRow func()) error {
	statement := "SELECT to_json(t)::text FROM " + pgx.Identifier{shape.Table}.Sanitize() + " t"
	if shape.Where != "" {
		statement += " WHERE " + shape.Where
	}
	options := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	return pgx.BeginTxFunc(ctx, db.pool, options, func(tx pgx.Tx) error {
		rows, err := tx.Query(ctx, statement)
		if err != nil {
			return err
		}
		defer rows.Close()
		for first := true; rows.Next(); first = false {
			if first {
				firstRow()
			}
		}
		return rows.Err()
	})
}

// Close waits for the queries under way, and closes the connections.
func (db *Database) Close() { db.pool.Close() }
