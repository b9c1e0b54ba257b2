package sim

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// stuckAfter is how long a client hears nothing before it counts as stuck.
const stuckAfter = 60 * time.Second

// auditRows checks an up-to-date, which came at that time, against the database.
func (s *subscriber) auditRows(arrived time.Time) {
	db := s.crowd.opts.Database
	if db == nil {
		return
	}
	writes := db.writesOf(s.Shape)
	s.record(func(_ *CrowdStats, own *ClientStats) {
		for s.rows[Row{s.hash, s.unbroken + 1}] {
			s.unbroken++
		}
		if s.unbroken < len(writes) {
			own.FalselyCurrent = max(own.FalselyCurrent, arrived.Sub(writes[s.unbroken].at))
		}
	})
}

// auditPosition checks the global_last_seen_lsn of an answer against the database.
func (s *subscriber) auditPosition(res *answer, position string) {
	db := s.crowd.opts.Database
	if db == nil || res.live {
		return
	}
	lsn, _ := strconv.Atoi(position) // one that is missing is before every write
	if missed := db.publishedAfter(lsn); len(missed) > 0 {
		s.record(func(_ *CrowdStats, own *ClientStats) {
			own.OldPosition = max(own.OldPosition, res.arrived.Sub(missed[0].at))
		})
	}
}

// auditSchema checks the schema that the client has just taken from res.
func (s *subscriber) auditSchema(res *answer) {
	db := s.crowd.opts.Database
	if db == nil || !strings.Contains(s.Schema, strictNote) {
		return
	}
	if since := db.nullableSince(s.Table); !since.IsZero() {
		s.record(func(_ *CrowdStats, own *ClientStats) { own.OldSchema = max(own.OldSchema, res.sent.Sub(since)) })
	}
}

func (s *subscriber) recordServed(res *answer) {
	if res.StatusCode != http.StatusOK {
		return
	}
	s.record(func(_ *CrowdStats, own *ClientStats) {
		if res.live {
			own.LastServed.Live = res.sent
		} else {
			own.LastServed.NonLive = res.sent
		}
	})
}

// A silence is a client's wait for the network. The zero value is not waiting.
type silence struct{ since atomic.Int64 }

func (s *silence) begin() { s.since.Store(time.Now().UnixNano()) }
func (s *silence) end()   { s.since.Store(0) }

func (s *silence) tooLong() bool {
	since := s.since.Load()
	return since != 0 && time.Since(time.Unix(0, since)) >= stuckAfter
}

// A watched body notes for how long each read waits.
type watched struct {
	body    io.Reader
	silence *silence
}

func (w watched) Read(p []byte) (int, error) {
	w.silence.begin()
	defer w.silence.end()
	return w.body.Read(p)
}
