package response

import (
	"net/http"
	"time"
)

// The methods in this file are safe for concurrent use. Those that end the
// response report whether they did.

// Progress is what the client has been sent.
type Progress struct {
	// Status is 0 while that is nothing.
	Status int
	Bytes  int64
	// Failed says that a write has failed.
	Failed bool
	// Cause is why the response was ended from outside, if it was.
	Cause string
	// Severed says that the connection had to be cut for that.
	Severed bool
}

// Progress returns what the client has been sent so far.
func (w *Writer) Progress() Progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.progress
}

// End lets nothing more through. A response that cannot stop here and still be
// whole is cut.
func (w *Writer) End(cause string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.endLocked(cause)
}

// EndSilent ends a response that has not begun.
func (w *Writer) EndSilent(cause string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.progress.Status == 0 && w.endLocked(cause)
}

// EndStalled ends a response whose client has accepted nothing for timeout.
func (w *Writer) EndStalled(cause string, now time.Time, timeout time.Duration) bool {
	return w.meter.Stalled(now, timeout) && w.End(cause)
}

// EndStream ends a response that would never end by itself: an upgraded connection
// at once, and a stream of events when its client can next resume.
func (w *Writer) EndStream(cause string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.winding = cause
	return (w.conn != nil || w.between && !w.writing) && w.endLocked(cause)
}

// Close hands the client's writer back to the server. With sever, a response that
// has begun is cut first.
func (w *Writer) Close(sever bool) Progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	if sever && w.progress.Status != 0 {
		w.severLocked()
	}
	w.closed = true
	return w.progress
}

func (w *Writer) endLocked(cause string) bool {
	if w.closed || w.progress.Cause != "" {
		return false
	}
	w.progress.Cause = cause
	if w.progress.Status != 0 && (!w.between || w.writing) {
		w.severLocked()
	}
	w.cancel()
	return true
}

// severLocked fails the write that is under way, and all that follow. It needs
// the lock, because the server reuses its writer once the handler has returned.
func (w *Writer) severLocked() {
	w.progress.Severed = true
	if w.conn != nil {
		_ = w.conn.Close()
		return
	}
	// A writer without deadlines leaves only the abort that follows.
	_ = http.NewResponseController(w.client).SetWriteDeadline(time.Unix(1, 0))
}
