package store

import (
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/riverqueue/river/riverdriver/riversqlite"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Every transaction takes the write lock at once, so the dialect needs no
// statement for it. With a write-ahead log, synchronous=NORMAL loses nothing
// when the process is killed, and at most the last commits in a power cut.
const sqliteOptions = "_txlock=immediate&_pragma=busy_timeout(20000)&_pragma=journal_mode(WAL)" +
	"&_pragma=synchronous(NORMAL)&_pragma=journal_size_limit(16777216)"

// openSQLite opens the file named by what follows "sqlite:" in a URL.
func openSQLite(name string, create bool) (*Store, error) {
	name = strings.TrimPrefix(name, "//")
	if name == "" || name == ":memory:" || strings.Contains(name, "?") {
		return nil, errors.New("want sqlite:FILE, the path of a file with no options")
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	if err := makePrivate(path, create); err != nil {
		return nil, err
	}
	dsn := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: sqliteOptions}
	connector, err := sqlite.NewConnector(dsn.String())
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(reusingConnector{connector})
	db.SetMaxOpenConns(1)
	return &Store{db: db, dialect: dialect{
		river:     riversqlite.New(db),
		rewrite:   strings.NewReplacer(schema+".", "", "{now}", "CAST(unixepoch('subsec') * 1000 AS integer)", "{greatest}", "max", "{each}", "json_each"),
		transient: sqliteTransient,
	}}, nil
}

// makePrivate creates the file, or closes an existing one to other users: a
// where clause may be personal. SQLite gives its logs the file's mode.
func makePrivate(path string, create bool) error {
	if create {
		// An existing file is not opened, because closing a descriptor would drop
		// every lock that this process holds on it.
		f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			return f.Close()
		}
		if !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return &os.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	case info.Mode().Perm() != 0o600:
		return os.Chmod(path, 0o600)
	}
	return nil
}

func sqliteTransient(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return false
	}
	primary := e.Code() & 0xff
	return primary == sqlite3.SQLITE_BUSY || primary == sqlite3.SQLITE_FULL || primary == sqlite3.SQLITE_IOERR
}
