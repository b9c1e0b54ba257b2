package store

import (
	"context"
	"database/sql"
	"errors"
)

// A Shard is the records of one upstream, whichever instance of it is in use.
// It is safe for concurrent use.
//
// A gate knows only its shard's name, which may be empty, and the URL in its
// settings. Neither a name nor a URL alone will do: two gates may use one name
// for different databases, and two shards may be served at one URL. So a shard
// has addresses: the URLs at which its gate was configured, to which it was
// switched, and that were warmed for it. Gates with the same name and one of
// those URLs share the records.
type Shard struct {
	store     *Store
	name, url string
	id        int64 // only of one from [Store.Shards]; any other is looked up at each use
}

// Shard returns the records of the gate with this shard name and configured URL,
// which holds no credential. They are made at the first write.
func (s *Store) Shard(name, url string) *Shard { return &Shard{store: s, name: name, url: url} }

// A Listing describes a shard of the store.
type Listing struct {
	*Shard
	ID   int64
	Name string
	// URL is that of the instance in use. It is empty for the records of format 1
	// until a gate has opened them.
	URL        string
	Addresses  []string
	Shapes     int
	Unrecorded string // as last announced
}

// Shards lists the store's shards.
func (s *Store) Shards(ctx context.Context) (shards []Listing, err error) {
	err = s.read(ctx, func(q session) error {
		shards, err = collect(q, func(l *Listing) []any {
			l.Shard = &Shard{store: s}
			return []any{&l.ID, &l.Name, &l.URL, &l.Unrecorded, &l.Shapes}
		}, `
			SELECT id, name, coalesce(serving, url), unrecorded, (SELECT count(*) FROM gatekeeper.shapes WHERE shard = id)
			FROM gatekeeper.shards LEFT JOIN gatekeeper.switches ON shard = id AND configured = url ORDER BY name, id`)
		for i := 0; i < len(shards) && err == nil; i++ {
			l := &shards[i]
			l.id, l.name, l.url = l.ID, l.Name, l.URL
			l.Addresses, err = column[string](q, `SELECT url FROM gatekeeper.addresses WHERE shard = $1 ORDER BY url`, l.id)
		}
		return err
	})
	return shards, err
}

// Find returns the ID under which the shard is listed, or 0 if it has no records.
func (s *Shard) Find(ctx context.Context) (id int64, err error) {
	err = s.read(ctx, func(q session) error {
		id = q.shard
		return nil
	})
	return id, err
}

// AddAddress lets a gate that is configured with url find these records, unless
// it would find others.
func (s *Shard) AddAddress(ctx context.Context, url string) error {
	return s.write(ctx, func(q session) error {
		id, match, err := q.find(s.name, url)
		if err != nil || match <= byAddress && id != q.shard {
			return err
		}
		return q.addAddress(s.name, url)
	})
}

// A match is how a shard was found. The lowest wins.
type match int

const (
	bySwitch  match = iota // its switch stands in for the URL, which another shard may have taken since
	byAddress              // it has the name and the address
	unnamed                // it has the address, and no name so far
	formatOne              // it holds what format 1 held, and no gate has taken it
	missing
)

// find returns the shard of a gate, or 0. Format 1 did not say whose its records
// are, so of the shards in one process they go to that with a trace in them.
func (q session) find(name, url string) (id int64, m match, err error) {
	err = q.row(`
		SELECT id, 0 FROM gatekeeper.switches JOIN gatekeeper.shards ON id = shard WHERE name = $1 AND configured = $2
		UNION ALL
		SELECT id, CASE name WHEN $1 THEN 1 ELSE 2 END FROM gatekeeper.addresses AS address JOIN gatekeeper.shards ON id = shard
		WHERE address.url = $2 AND name IN ($1, '')
		UNION ALL
		SELECT id, 3 FROM gatekeeper.shards AS old WHERE id = 1 AND url = '' AND ($1 = ''
			OR EXISTS (SELECT 1 FROM gatekeeper.witnesses WHERE shard = old.id AND target = $2)
			OR EXISTS (SELECT 1 FROM gatekeeper.runs WHERE shard = old.id AND target = $2))
		ORDER BY 2, 1 LIMIT 1`, name, url).Scan(&id, &m)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, missing, nil
	}
	return id, m, err
}

// addAddress gives url to the session's shard, and takes it from any other of
// that name.
func (q session) addAddress(name, url string) error {
	err := q.exec(`DELETE FROM gatekeeper.addresses WHERE url = $1 AND shard IN (SELECT id FROM gatekeeper.shards WHERE name = $2)`, url, name)
	if err != nil {
		return err
	}
	return q.exec(`INSERT INTO gatekeeper.addresses VALUES ($1, $2, {now})`, url, q.shard)
}

// enter sets the session's shard, and reports whether that is registered under
// this name and URL.
func (s *Shard) enter(q *session) (registered bool, err error) {
	if q.shard = s.id; s.id != 0 {
		return true, nil
	}
	var m match
	q.shard, m, err = q.find(s.name, s.url)
	return m <= byAddress, err
}

// register makes the session's shard this one's own, or makes a new one.
func (s *Shard) register(q *session) (err error) {
	if q.shard == 0 {
		err = q.row(`
			INSERT INTO gatekeeper.shards (id, name, url) SELECT coalesce(max(id), 0) + 1, $1, $2 FROM gatekeeper.shards
			RETURNING id`, s.name, s.url).Scan(&q.shard)
	} else {
		err = q.exec(`UPDATE gatekeeper.shards SET name = $2, url = $3 WHERE id = $1`, q.shard, s.name, s.url)
	}
	if err != nil {
		return err
	}
	return q.addAddress(s.name, s.url)
}

// read is [Store.read] in the shard.
func (s *Shard) read(ctx context.Context, f func(session) error) error {
	return s.store.read(ctx, func(q session) error {
		if _, err := s.enter(&q); err != nil {
			return err
		}
		return f(q)
	})
}

// write is [Store.write] in the shard.
func (s *Shard) write(ctx context.Context, f func(session) error) error {
	return s.store.write(ctx, func(q session) error {
		registered, err := s.enter(&q)
		if err == nil && !registered {
			err = s.register(&q)
		}
		if err != nil {
			return err
		}
		return f(q)
	})
}

// lease is [Store.lease] in the shard.
func (s *Shard) lease(ctx context.Context, f func(session) error) error {
	var registered bool
	err := s.store.lease(ctx, func(q session) (err error) {
		if registered, err = s.enter(&q); err != nil || !registered {
			return err
		}
		return f(q)
	})
	if err != nil || registered {
		return err
	}
	return s.write(ctx, f)
}
