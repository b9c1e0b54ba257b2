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
		x.serveLog(len(log.writes), log)
	case log.gone != 0:
		x.shapeGone(log)
	case x.subset:
		x.serveSubset(log)
	case x.fromStart():
		x.serveSnapshot(log)
	case x.seen > len(log.writes):
		x.wait(nil, futureWait)
		x.badRequest(invalid{"offset", "out of bounds for this shape"})
	case x.sse:
		x.serveEvents(log)
	case x.live && x.seen == len(log.writes):
		x.servePoll(log)
	default:
		x.wait(x.shape.written, readerWait)
		x.serveLog(x.seen, log)
	}
}

func (x *exchange) serveSnapshot(log logState) {
	if !x.begin("0_0", cacheSnapshot, !x.def.changesOnly) {
		return
	}
	x.count(&x.stats.Downloads, 1)
	x.write("[")
	rows, padding := layout(x.shape.cost.Bytes)
	if x.def.changesOnly {
		x.write("]")
		return
	}
	for i := range rows {
		if i > 0 {
			x.write(",")
		}
		x.write(x.row(-i, padding, time.Time{}))
		if i == 0 {
			x.cutIfAsked()
			x.awaitLastRow()
		}
	}
	for id := 1; id <= x.shape.base; id++ {
		x.write("," + x.insert(id, log))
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
	if !x.begin(x.shape.offsetAfter(len(log.writes)), cache, from < len(log.writes)) {
		return
	}
	x.write("[")
	if !x.fromNow() {
		x.cutIfAsked()
	}
	for id := from + 1; id <= len(log.writes); id++ {
		x.write(x.insert(id, log) + ",")
	}
	x.write(upToDate(len(log.writes)) + "]")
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
	if !x.begin(x.shape.offsetAfter(len(log.writes)), cacheEvents, x.seen < len(log.writes)) {
		return
	}
	behind := x.seen < len(log.writes)
	for end := time.Now().Add(sseLifetime); ; log = x.state(x.shape) {
		if log.gone != 0 {
			fmt.Fprintf(x.w, "data: %s\n\n", mustRefetch)
			return
		}
		if x.seen < len(log.writes) {
			for x.seen < len(log.writes) {
				x.seen++
				fmt.Fprintf(x.w, "data: %s\n\n", x.insert(x.seen, log))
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

// park reports whether the log changed within limit. Only an active instance
// hears of that.
func (x *exchange) park(log logState, limit time.Duration) bool {
	add := func(n int) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.stats.Parked += n
		x.shape.parked += n
	}
	add(1)
	defer add(-1)
	end := time.Now().Add(limit)
	x.mu.Lock()
	healthy := x.healthy
	x.mu.Unlock()
	return x.wait(healthy, limit) && x.wait(log.quiet.Done(), time.Until(end))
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
	h.Set("Electric-Offset", x.shape.offsetAfter(len(log.writes)))
	h.Set("Electric-Schema", schema)
	lsn := strconv.Itoa(len(log.writes))
	x.reply(http.StatusOK, "no-cache",
		`{"metadata":{"xmin":"1","xmax":"1","xip_list":[],"snapshot_mark":1,"database_lsn":"`+lsn+`"},"data":[`+x.row(0, 0, time.Time{})+`]}`)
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
