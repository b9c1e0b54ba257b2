package collapse

import (
	"cmp"
	"errors"
	"hash/crc32"
	"io"
	"net/http"
	"strconv"

	"github.com/gatekeeper/gatekeeper/protocol"
)

var errDiffers = errors.New("the upstream's answer is no longer the one that was begun")

// resume completes a response whose shared body is lost. It sends the client's own
// request, and passes on what the client lacks, if the answer is the same up to there.
func (rd *reader) resume(next http.Handler, q *request) error {
	rd.c.misses.Add(1)
	defer rd.c.monitor.Watch(&rd.meter, rd.cut)()
	s := &splice{reader: rd, header: make(http.Header)}
	next.ServeHTTP(s, q.Request)
	if length := s.header.Get("Content-Length"); s.seen < rd.sent || !s.answered || length != "" && length != strconv.FormatInt(s.seen, 10) {
		return io.ErrUnexpectedEOF
	}
	return cmp.Or(s.err, q.Context().Err())
}

// A splice is the http.ResponseWriter of a request that resumes a response.
type splice struct {
	reader *reader
	header http.Header

	answered bool
	seen     int64
	sum      uint32 // of the bytes that the client already has
	err      error
}

func (s *splice) Header() http.Header { return s.header }

func (s *splice) WriteHeader(status int) {
	if s.answered || status < http.StatusOK {
		return
	}
	s.answered = true
	begun := s.reader.answer
	page := s.reader.c.opts.Protocol.Page(protocol.Answer{Status: status, Header: s.header})
	for _, name := range []string{"Etag", "Content-Encoding"} {
		if status != begun.status || page != begun.page || s.header.Get(name) != begun.field(name) {
			s.err = errDiffers
		}
	}
}

func (s *splice) Write(p []byte) (int, error) {
	if s.WriteHeader(http.StatusOK); s.err != nil {
		return 0, s.err
	}
	rd := s.reader
	known := p[:max(0, min(int64(len(p)), rd.sent-s.seen))]
	s.sum = crc32.Update(s.sum, castagnoli, known)
	s.seen += int64(len(p))
	switch {
	case s.seen >= rd.sent && s.sum != rd.sum:
		s.err = errDiffers
	case len(known) < len(p):
		_, s.err = rd.meter.Write(rd.w, p[len(known):])
	}
	if s.err != nil {
		return 0, s.err
	}
	return len(p), nil
}

func (s *splice) Flush() { _ = s.FlushError() }

func (s *splice) FlushError() error { return s.reader.flush() }

// Unwrap lets the gate reach the client's deadlines.
func (s *splice) Unwrap() http.ResponseWriter { return s.reader.w }
