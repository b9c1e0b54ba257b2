package soak

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const offsetHeader = "Stream-Next-Offset"

// documents is the upstream of the Durable Streams and the generic lane: as much
// of both protocols as the gate can tell. A document's offset counts its changes.
type documents struct {
	lazy bool // any request creates its document, where otherwise only PUT does

	mu   sync.Mutex
	docs map[string]document
}

type document struct {
	offset  int
	changed chan struct{} // closed when this state is out of date
}

func newDocuments(lazy bool) *documents {
	return &documents{lazy: lazy, docs: make(map[string]document)}
}

func (d *documents) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	doc, exists := d.find(name)
	if !exists && (d.lazy || r.Method == http.MethodPut) {
		time.Sleep(creationTime)
		doc, exists = d.create(name), true
	}
	if !exists {
		http.NotFound(w, r)
		return
	}

	w.Header().Set("Cache-Control", "public, max-age=60")
	w.Header().Set(offsetHeader, strconv.Itoa(doc.offset))
	switch live := r.URL.Query().Get("live"); {
	case r.Method == http.MethodPost:
		d.Change(name)
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodDelete:
		d.remove(name)
		w.WriteHeader(http.StatusNoContent)
	case r.Method != http.MethodGet:
	case live == "sse":
		d.stream(w, r, name, doc)
	case live == "long-poll" && r.URL.Query().Get("offset") == strconv.Itoa(doc.offset) && !doc.await(r):
		w.WriteHeader(http.StatusNoContent)
	default:
		doc, _ = d.find(name)
		w.Header().Set(offsetHeader, strconv.Itoa(doc.offset))
		writeDocument(w, name, doc)
	}
}

// writeDocument announces the length at even offsets, and is chunked at odd ones.
func writeDocument(w http.ResponseWriter, name string, doc document) {
	line := fmt.Appendf(nil, "%s at %d\n", name, doc.offset)
	body := bytes.Repeat(line, 1+sizeOf(name)/len(line))
	if doc.offset%2 == 0 {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	} else {
		flush(w)
	}
	_, _ = w.Write(body) // The client is the one who checks.
}

func (d *documents) stream(w http.ResponseWriter, r *http.Request, name string, doc document) {
	w.Header().Set("Content-Type", "text/event-stream")
	for exists := true; exists; doc, exists = d.find(name) {
		fmt.Fprintf(w, "data: %s at %d\n\n", name, doc.offset)
		if flush(w); !doc.await(r) {
			return
		}
	}
}

// await reports whether the document changed within a long poll.
func (doc document) await(r *http.Request) bool {
	select {
	case <-doc.changed:
		return true
	case <-time.After(longPoll):
	case <-r.Context().Done():
	}
	return false
}

func (d *documents) find(name string) (document, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	doc, ok := d.docs[name]
	return doc, ok
}

func (d *documents) create(name string) document {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, ok := d.docs[name]; !ok {
		d.docs[name] = document{changed: make(chan struct{})}
	}
	return d.docs[name]
}

func (d *documents) remove(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if doc, ok := d.docs[name]; ok {
		close(doc.changed)
		delete(d.docs, name)
	}
}

func (d *documents) Change(names ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range names {
		if doc, ok := d.docs[name]; ok {
			close(doc.changed)
			d.docs[name] = document{offset: doc.offset + 1, changed: make(chan struct{})}
		}
	}
}

func (d *documents) Migrate() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, doc := range d.docs {
		close(doc.changed)
	}
	clear(d.docs)
}

func (d *documents) sibling() upstream { return d }

// Stop has nothing to end: the handlers end with their connections.
func (d *documents) Stop() {}

func (d *documents) Start(storage sim.Storage) {
	if storage == sim.StorageLost {
		d.Migrate()
	}
}

// sizeOf gives resources sizes from 16 bytes to 128 KiB, on both sides of every
// buffer on the way.
func sizeOf(name string) int {
	if name == huge {
		return hugeSize
	}
	return 16 << (crc32.ChecksumIEEE([]byte(name)) % 14)
}

// A documentScript reads, writes and deletes a document. If live, it also follows
// it by long polls and streams.
type documentScript struct {
	live bool

	name, offset string
	missing      bool
}

func (s *documentScript) open(name string) { s.name, s.offset, s.missing = name, "-1", false }

func (s *documentScript) next(random *rand.Rand) (method, target, body string) {
	path := "/" + s.name
	read := path + "?offset=" + s.offset
	switch n := random.IntN(40); {
	case s.missing, s.name == huge && n < 10:
		return http.MethodPut, path, "first"
	case s.name == huge:
	case n == 0:
		return http.MethodDelete, path, ""
	case n < 3:
		return http.MethodHead, path, ""
	case n < 7:
		return http.MethodPost, path, strings.Repeat("w", 1+random.IntN(200))
	case n < 11 && s.live:
		read += "&live=sse"
	case n < 36 && s.live:
		read += "&live=long-poll"
	}
	return http.MethodGet, read, ""
}

func (s *documentScript) learn(resp *http.Response) {
	if s.missing = resp.StatusCode == http.StatusNotFound; !s.missing {
		s.offset = resp.Header.Get(offsetHeader)
	}
}
