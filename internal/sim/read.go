package sim

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// serve answers a request whose shape is loaded.
func (x *exchange) serve() {
	log := x.state(x.shape)
	switch {
	case x.fromNow() && !x.subset:
		// Even the handle of a failed snapshot is given out here.
		x.serveLog(log.changes, log)
	case log.gone != 0:
		x.shapeGone(log)
	case x.subset:
		x.serveSubset(log)
	case x.fromStart():
		x.serveSnapshot()
	case x.seen > log.changes:
		x.wait(nil, futureWait)
		x.badRequest(invalid{"offset", "out of bounds for this shape"})
	case x.sse:
		x.serveEvents(log)
	case x.live && x.seen == log.changes:
		x.servePoll(log)
	default:
		x.wait(x.shape.written, readerWait)
		x.serveLog(x.seen, log)
	}
}

func (x *exchange) serveSnapshot() {
	if !x.begin("0_0", cacheSnapshot, !x.def.changesOnly) {
		return
	}
	x.write("[")
	rows, padding := layout(x.shape.cost.Bytes)
	if x.def.changesOnly {
		rows = 0
	}
	for i := range rows {
		if i > 0 {
			x.write(",")
		}
		x.write(x.row(-i, padding))
		if i == 0 {
			x.cutIfAsked()
			x.awaitLastRow()
		}
	}
	x.write("]")
}

// awaitLastRow holds a body open while its snapshot is still being written.
func (x *exchange) awaitLastRow() {
	if closed(x.shape.written) {
		return
	}
	x.flush()
	if !x.wait(x.shape.written, time.Hour) || x.state(x.shape).gone != 0 {
		panic(http.ErrAbortHandler)
	}
}

// serveLog sends the changes after from, and says that the client is up to date.
func (x *exchange) serveLog(from int, log logState) {
	cache := cacheCatchUp
	if x.live {
		cache = cachePoll
	}
	x.w.Header()["Electric-Up-To-Date"] = []string{""}
	if !x.begin(offsetAfter(log.changes), cache, from < log.changes) {
		return
	}
	x.write("[")
	if !x.fromNow() {
		x.cutIfAsked()
	}
	for id := from + 1; id <= log.changes; id++ {
		x.write(x.row(id, 0) + ",")
	}
	x.write(upToDate(log.changes) + "]")
}

func (x *exchange) servePoll(log logState) {
	x.park(log, x.opts.LongPoll)
	if log = x.state(x.shape); log.gone != 0 {
		x.shapeGone(log)
		return
	}
	x.serveLog(x.seen, log)
}

func (x *exchange) serveEvents(log logState) {
	x.w.Header().Set("Content-Type", "text/event-stream")
	if !x.begin(offsetAfter(log.changes), cacheEvents, x.seen < log.changes) {
		return
	}
	behind := x.seen < log.changes
	for end := time.Now().Add(sseLifetime); ; log = x.state(x.shape) {
		if log.gone != 0 {
			fmt.Fprintf(x.w, "data: %s\n\n", mustRefetch)
			return
		}
		if x.seen < log.changes {
			for x.seen < log.changes {
				x.seen++
				fmt.Fprintf(x.w, "data: %s\n\n", x.row(x.seen, 0))
			}
			fmt.Fprintf(x.w, "data: %s\n\n", upToDate(x.seen))
		}
		x.flush()
		left := time.Until(end)
		if behind || left <= 0 || x.r.Context().Err() != nil {
			return
		}
		if !x.park(log, min(left, sseKeepAlive)) && left > sseKeepAlive {
			x.write(": keep-alive\n\n")
		}
	}
}

// park reports whether the log changed within limit.
func (x *exchange) park(log logState, limit time.Duration) bool {
	add := func(n int) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.stats.Parked += n
		x.shape.parked += n
	}
	add(1)
	defer add(-1)
	return x.wait(log.quiet.Done(), limit)
}

// serveSubset queries the database, and sends nothing until the query has ended.
func (x *exchange) serveSubset(log logState) {
	ended, ok := make(chan struct{}), false
	x.mu.Lock()
	x.stats.Subsets++
	x.pool.submitLocked(&query{
		firstRow: x.shape.cost.Subset,
		onRow:    func() { ok = true },
		onDone:   func() { close(ended) },
		onFail:   func() { close(ended) },
	})
	x.mu.Unlock()
	if !x.wait(ended, time.Hour) || !ok {
		x.unavailable(10, `{"code":"database_unreachable","message":"No database connection became free"}`)
		return
	}
	h := x.w.Header()
	h.Set("Electric-Snapshot", "true")
	h.Set("Electric-Handle", x.shape.handle)
	h.Set("Electric-Offset", offsetAfter(log.changes))
	h.Set("Electric-Schema", schema)
	lsn := strconv.Itoa(log.changes)
	x.reply(http.StatusOK, "no-cache",
		`{"metadata":{"xmin":"1","xmax":"1","xip_list":[],"snapshot_mark":1,"database_lsn":"`+lsn+`"},"data":[`+x.row(0, 0)+`]}`)
}

func (x *exchange) cutIfAsked() {
	x.mu.Lock()
	cut := x.cuts[x.def.Table]
	delete(x.cuts, x.def.Table)
	x.mu.Unlock()
	if cut {
		x.flush()
		panic(http.ErrAbortHandler)
	}
}
