package simulation

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// The database and every client keep all rows in memory, so writing is bounded.
const (
	maxTables = 100
	maxRounds = 2000
)

// A writer inserts rows into the tables that have been asked for.
type writer struct {
	db       *sim.Database
	finished atomic.Bool // it has written all that it may

	mu     sync.Mutex
	tables []string
}

func (w *writer) include(table string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.tables) < maxTables && !slices.Contains(w.tables, table) {
		w.tables = append(w.tables, table)
	}
}

// run writes to each table once in every interval, one table after another.
func (w *writer) run(ctx context.Context, interval time.Duration) {
	for rounds := 0; rounds < maxRounds; {
		w.mu.Lock()
		tables := w.tables // only ever appended to
		w.mu.Unlock()
		if len(tables) == 0 {
			if pause.For(ctx, interval) != nil {
				return
			}
			continue
		}
		for _, table := range tables {
			if pause.For(ctx, interval/time.Duration(len(tables))) != nil {
				return
			}
			w.db.Change(table)
		}
		rounds++
	}
	w.finished.Store(true)
}
