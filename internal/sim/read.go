package sim

import (
	"net/http"
	"strconv"
	"time"
)

// serve answers a request whose shape is loaded.
func (x *exchange) serve() {
	probe := x.fromNow() && !x.subset
	if !probe {
		x.awaitSlowRead()
	}
	log := x.state(x.shape)
	x.seen = max(countUpTo(log.writes, x.lsn), x.shape.base)
	switch {
	case probe:
		// Even the handle of a failed snapshot is given out here.
		x.serveLog(len(log.writes), log)
	case log.gone != 0:
		x.shapeGone(log)
	case x.subset:
		x.serveSubset(log)
	case x.fromStart():
		x.serveSnapshot(log)
	case x.lsn > log.end():
		x.wait(nil, futureWait)
		x.badRequest(invalid{"offset", "out of bounds for this shape"})
	case x.sse:
		x.serveEvents(log)
	case x.live && x.seen == len(log.writes):
		x.servePoll(log)
	default:
		if x.withinSnapshot() {
			x.wait(x.shape.written, readerWait)
		}
		x.serveLog(x.seen, x.state(x.shape))
	}
	x.spoilBody()
}

func (x *exchange) awaitSlowRead() {
	x.mu.Lock()
	d := x.slow[x.def.Table]
	x.mu.Unlock()
	x.wait(nil, d)
}

func (x *exchange) serveSnapshot(log logState) {
	if !x.begin(log, "0_0", cacheSnapshot, !x.def.changesOnly) {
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
		x.write(x.row(-i, padding, write{}))
		if i == 0 && x.mishap == 0 {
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
	cache, position, hasData := cacheCatchUp, log.position, from < len(log.writes)
	if x.live {
		cache = cachePoll
	}
	if x.live && hasData {
		position = log.end()
	}
	x.w.Header()["Electric-Up-To-Date"] = []string{""}
	if !x.begin(log, x.shape.offsetAfter(log.writes), cache, hasData) {
		return
	}
	x.write("[")
	for id := from + 1; id <= len(log.writes); id++ {
		x.write(x.insert(id, log) + ",")
	}
	x.write(upToDate(position) + "]")
}

func (x *exchange) servePoll(log logState) {
	x.park(log, x.opts.LongPoll)
	if x.lost {
		x.hang()
	}
	if log = x.state(x.shape); log.gone != 0 && !log.silent {
		x.shapeGone(log)
		return
	}
	x.serveLog(x.seen, log)
}

// serveEvents streams the log. A client that is behind gets its backlog and no more,
// under headers that already give the backlog's end as the offset.
func (x *exchange) serveEvents(log logState) {
	behind := x.seen < len(log.writes)
	x.w.Header().Set("Content-Type", "text/event-stream")
	if !x.begin(log, x.shape.offsetAfter(log.writes), cacheEvents, behind) {
		return
	}
	for end := time.Now().Add(sseLifetime); ; log = x.state(x.shape) {
		if log.gone != 0 && !log.silent {
			x.event(mustRefetch)
			return
		}
		if x.seen < len(log.writes) {
			for x.seen < len(log.writes) {
				x.seen++
				x.event(x.insert(x.seen, log))
			}
			// The client makes its next offset from this LSN.
			x.event(upToDate(log.end()))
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

func (x *exchange) event(data string) {
	x.write("data: " + data + "\n\n")
	x.flush()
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
	h.Set("Electric-Offset", x.shape.offsetAfter(log.writes))
	h.Set("Electric-Schema", log.schema)
	lsn := strconv.Itoa(max(log.position, log.end()))
	x.reply(http.StatusOK, "no-cache", `{"metadata":{"xmin":"1","xmax":"1","xip_list":[],"snapshot_mark":1,"database_lsn":"`+lsn+`"},"data":[`)
	rows, padding := layout(x.shape.cost.SubsetBytes)
	for i := range rows {
		if i > 0 {
			x.write(",")
		}
		x.write(x.row(-i, padding, write{}))
	}
	x.write("]}")
}
