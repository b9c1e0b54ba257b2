package store

import (
	"context"
	"database/sql/driver"
	"errors"
)

// A reusingConnector makes SQLite connections that keep their last query
// prepared. River saves outcomes with one long statement for each job, and
// without this, compiling it anew takes two fifths of a run's processor time.
type reusingConnector struct{ driver.Connector }

func (c reusingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &reusingConn{sqliteConn: conn.(sqliteConn)}, nil
}

// sqliteConn lists what database/sql looks for in the driver's connection.
type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

// A reusingConn needs no lock: database/sql holds one for it and its rows.
type reusingConn struct {
	sqliteConn
	query string
	idle  driver.Stmt // query, prepared; nil while its rows are open
}

func (c *reusingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (_ driver.Rows, err error) {
	stmt := c.idle
	if stmt != nil && query == c.query {
		c.idle = nil
	} else if stmt, err = c.PrepareContext(ctx, query); err != nil {
		return nil, err
	}
	rows, err := stmt.(driver.StmtQueryContext).QueryContext(ctx, args)
	if err != nil {
		_ = stmt.Close() // It could only repeat err.
		return nil, err
	}
	return reusingRows{rows, func() error { return c.keep(query, stmt) }}, nil
}

func (c *reusingConn) Close() error { return errors.Join(c.keep("", nil), c.sqliteConn.Close()) }

func (c *reusingConn) keep(query string, stmt driver.Stmt) (err error) {
	if c.idle != nil {
		err = c.idle.Close()
	}
	c.query, c.idle = query, stmt
	return err
}

type reusingRows struct {
	driver.Rows
	closed func() error
}

func (r reusingRows) Close() error { return errors.Join(r.Rows.Close(), r.closed()) }
