package soak

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	// recordHeader carries the number of a response's record.
	recordHeader = "Soak-Record"
	// writerHeader and writeHeader name a client, and number its writes.
	writerHeader, writeHeader = "Soak-Writer", "Soak-Write"

	// keptRecords is more than there are responses in the longest exchange.
	keptRecords = 1 << 17
	// cutOneIn is how rare a cut body is.
	cutOneIn = 50
)

// A recorder stands before a lane's upstreams. It records what each request asked and what
// was answered, and now and then cuts the answer short.
type recorder struct {
	counter *counter

	mu        sync.Mutex
	rand      *rand.Rand
	records   []*record // a ring
	next      int
	lastWrite map[string]string // by writer
}

// A record may be read once done is closed.
type record struct {
	number int
	done   chan struct{}
	asked  string // as given by describe
	status int
	body   digest
	whole  bool
	events []digest // of the body up to the end of each event, if it is a stream
}

// A digest stands for the bytes written to it.
type digest struct {
	size int
	sum  uint32
}

func (d *digest) Write(p []byte) (int, error) {
	d.size, d.sum = d.size+len(p), crc32.Update(d.sum, crc32.IEEETable, p)
	return len(p), nil
}

// describe returns all that may decide the answer to a request. The parameters
// that it leaves out only steer caches.
func describe(shard string, r *http.Request, body []byte) string {
	query := r.URL.Query()
	query.Del("cursor")
	query.Del("cache-buster")
	query.Del("expired_handle")
	if query.Get("offset") == "-1" {
		query.Del("handle") // Electric ignores it there
	}
	return fmt.Sprintf("%s %s?%s in shard %q as %q%q with %q",
		r.Method, r.URL.Path, query.Encode(), shard, r.Header.Get("Authorization"), r.Header.Get(tenantHeader), body)
}

func newRecorder(random *rand.Rand, c *counter) *recorder {
	return &recorder{counter: c, rand: random, records: make([]*record, keptRecords), lastWrite: make(map[string]string)}
}

// recorded is one shard's upstream, behind the recorder.
type recorded struct {
	sim.Service
	recorder *recorder
	shard    string
}

func (s recorded) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	out := &recordingWriter{ResponseWriter: w, record: &record{done: make(chan struct{}), asked: describe(s.shard, r, body), status: http.StatusOK}}
	defer close(out.done)
	out.cut = s.recorder.open(out.record, r)
	w.Header().Set(recordHeader, strconv.Itoa(out.number))
	s.Service.ServeHTTP(out, r)
	out.whole = true
}

// open files a record, and reports whether its response is to be cut.
func (rc *recorder) open(rec *record, r *http.Request) (cut bool) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if writer, write := r.Header.Get(writerHeader), r.Header.Get(writeHeader); r.Method == http.MethodPost {
		if rc.lastWrite[writer] == write {
			rc.counter.problem(fmt.Errorf("the upstream got a write twice: %s", rec.asked))
		}
		rc.lastWrite[writer] = write
	}
	rec.number, rc.records[rc.next%keptRecords] = rc.next, rec
	rc.next++
	return r.Method != http.MethodHead && rc.rand.IntN(cutOneIn) == 0
}

// verify holds a response that a client took for whole against its record.
func (rc *recorder) verify(asked string, resp *http.Response, body digest) error {
	number, err := strconv.ParseUint(resp.Header.Get(recordHeader), 10, 63)
	rc.mu.Lock()
	rec := rc.records[number%keptRecords]
	rc.mu.Unlock()
	if err != nil || rec == nil || rec.number != int(number) {
		return fmt.Errorf("%s got an answer that has no record", asked)
	}
	select {
	case <-rec.done:
	case <-time.After(time.Minute):
		return fmt.Errorf("%s got the end of an answer that the upstream is still writing", asked)
	}

	switch {
	case rec.asked != asked:
		return fmt.Errorf("%s got the answer to %s", asked, rec.asked)
	case rec.status != resp.StatusCode:
		return fmt.Errorf("%s got status %d in place of %d", asked, resp.StatusCode, rec.status)
	case resp.Request.Method == http.MethodHead:
		return nil
	case isStream(resp.Header) && (body == digest{} || slices.Contains(rec.events, body)):
		return nil // a stream may end between any two events
	case !rec.whole:
		return fmt.Errorf("%s got %d bytes of a cut body as if they were all", asked, body.size)
	case rec.body != body:
		return fmt.Errorf("%s got the body %+v in place of %+v", asked, body, rec.body)
	}
	return nil
}

func isStream(h http.Header) bool { return h.Get("Content-Type") == "text/event-stream" }

// A recordingWriter is the writer that fills in a record.
type recordingWriter struct {
	http.ResponseWriter
	*record
	cut bool // in the middle of the next write
}

func (w *recordingWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *recordingWriter) Write(p []byte) (int, error) {
	if w.cut && len(p) > 0 {
		_, _ = w.ResponseWriter.Write(p[:len(p)/2]) // The connection is dropped either way.
		flush(w)
		panic(http.ErrAbortHandler)
	}
	_, _ = w.body.Write(p)
	if isStream(w.Header()) && bytes.HasSuffix(p, []byte("\n\n")) {
		w.events = append(w.events, w.body)
	}
	return w.ResponseWriter.Write(p)
}

func (w *recordingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func flush(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush() // A client that has left shows in the context.
}
