package store

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
)

const (
	schema = "gatekeeper"
	// sharedConnections and the reserved one make the store's limit of four.
	// River polls, so it holds no further connection to listen on.
	sharedConnections = 3
	// postgresLock's key spells "gatekeep". The timeout frees the lock if its
	// holder is cut off from the database in mid-transaction.
	postgresLock = `SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
		pg_advisory_xact_lock(x'676174656b656570'::bigint)`
)

func openPostgres(rawURL string) (*Store, error) {
	// The parsers' own errors quote the URL, password and all.
	if u, err := url.Parse(rawURL); err != nil || u.Opaque != "" || strings.Contains(u.Path+u.Fragment, "@") {
		return nil, errors.New("want postgres://USER:PASSWORD@HOST:PORT/DATABASE, with punctuation in the password percent-encoded")
	}
	config, err := pgx.ParseConfig(rawURL)
	if err != nil {
		return nil, fmt.Errorf("bad option in the PostgreSQL URL: %w", cmp.Or(errors.Unwrap(err), errors.New("unknown value")))
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, openTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "gatekeeper")
	// Prepared statements belong to a session, which a pooler such as PgBouncer
	// does not keep from one transaction to the next.
	if !strings.Contains(rawURL, "default_query_exec_mode=") {
		config.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	// After a failover the old primary may live on as a standby, sessions and all.
	// Such a connection is dropped, and its successor must be able to write.
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	survives := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, e *pgconn.PgError) bool {
		const readOnlyTransaction = "25006"
		return e.Code != readOnlyTransaction && survives(conn, e)
	}

	db, reserved := stdlib.OpenDB(*config), stdlib.OpenDB(*config)
	db.SetMaxOpenConns(sharedConnections)
	db.SetMaxIdleConns(sharedConnections)
	reserved.SetMaxOpenConns(1)
	return &Store{db: db, reserved: reserved, dialect: dialect{
		river:     riverdatabasesql.New(db),
		schema:    schema,
		rewrite:   strings.NewReplacer("{now}", "(extract(epoch FROM clock_timestamp()) * 1000)::bigint", "{greatest}", "greatest", "{each}", "json_array_elements"),
		lock:      postgresLock,
		transient: postgresTransient,
	}}, nil
}

// postgresTransient is true unless the server itself rejected the login
// (class 28), the database's name (3D) or a privilege or option (42).
func postgresTransient(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return !ok || !strings.HasPrefix(e.Code, "28") && !strings.HasPrefix(e.Code, "3D") && !strings.HasPrefix(e.Code, "42")
}

func tablesMissing(err error) bool {
	const undefinedTable, undefinedSchema = "42P01", "3F000"
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == undefinedTable || e.Code == undefinedSchema)
}
