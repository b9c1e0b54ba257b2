package collapse_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/collapse"
)

// noise returns a text in which no block is like another.
func noise(seed byte, size int) string {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p)
	return string(p)
}

// chunk answers with a finished page, in pieces of an odd size.
func chunk(w http.ResponseWriter, body string) {
	h := w.Header()
	h.Set("Cache-Control", "public")
	h.Set("Electric-Handle", "h")
	h.Set("Electric-Offset", "0_0")
	for piece := range slices.Chunk([]byte(body), 50_000) {
		if _, err := w.Write(piece); err != nil {
			panic(http.ErrAbortHandler)
		}
		w.(http.Flusher).Flush()
	}
}

func TestADownloadStreamsToAllWhoJoinIt(t *testing.T) {
	body := noise(1, 300_000)
	answer := func(w http.ResponseWriter, _ int32) {
		chunk(w, body[:100])
		time.Sleep(time.Minute)
		chunk(w, body[100:])
	}
	for _, size := range []int64{0, collapse.NoCache} {
		bubble(t, collapse.Options{CacheSize: size}, answer, func(t *testing.T, r *rig) {
			leader, early := r.start(snapshot, "Cookie: a"), r.start(snapshot+"&handle=h&cache-buster=1", "Cookie: a")
			time.Sleep(30 * time.Second)
			late := r.start(snapshot, "Cookie: a")
			for _, c := range []*client{leader, early, late} {
				equal(t, "bytes before the upstream has finished", c.received.Load(), 100)
			}
			leader.hangUp()
			for _, c := range []*client{early, late} {
				equal(t, "the body is right", c.body() == body, true)
				equal(t, "Cache-Status", c.field("Cache-Status"), "gatekeeper; fwd=miss; collapsed")
			}
			equal(t, "calls", r.calls.Load(), 1)
		})
	}
}

func TestBodiesOfEverySizeArriveWhole(t *testing.T) {
	const block = 128 << 10
	for _, size := range []int{1, block / 8, block/8 + 1, block / 2, block/2 + 1, block - 1, block, block + 1, 2 * block, 5*block + 7} {
		for _, cache := range []int64{1, block, 4 * block, 0} {
			body := noise(2, size)
			bubble(t, collapse.Options{CacheSize: cache}, func(w http.ResponseWriter, _ int32) { chunk(w, body) }, func(t *testing.T, r *rig) {
				for _, c := range []*client{r.start(snapshot), r.start(snapshot), r.start(poll), r.start(poll), r.start(snapshot + "&where=a")} {
					equal(t, fmt.Sprintf("%d bytes through a cache of %d are right", size, cache), c.body() == body && !c.aborted, true)
				}
				equal(t, "so are those of a later client", r.get(snapshot).body() == body, true)
			})
		}
	}
}

func TestEachClientHasItsOwnPaceWhateverTheMemory(t *testing.T) {
	body := noise(3, 4<<20)
	for cache, calls := range map[int64]int32{0: 1, 1 << 20: 3} {
		bubble(t, collapse.Options{CacheSize: cache}, func(w http.ResponseWriter, _ int32) { chunk(w, body) }, func(t *testing.T, r *rig) {
			slowLeader, slow, stalled, fast := r.start(snapshot), r.start(snapshot), r.start(snapshot), r.start(snapshot)
			slowLeader.pace.Store(int64(5 * time.Second))
			slow.pace.Store(int64(10 * time.Second))
			stalled.stalls.Store(true)
			for _, c := range []*client{fast, slowLeader, slow} {
				equal(t, "the body is right", c.body() == body && !c.aborted, true)
			}
			if fast.took > 2*time.Second {
				t.Errorf("the fast client took %v, want the upstream's second and at most one more", fast.took)
			}
			equal(t, "the stalled client was cut", stalled.body() == "" && stalled.aborted, true)
			equal(t, "calls", r.calls.Load(), calls)
		})
	}
}

func TestALostBodyIsCompletedOnlyByTheSameAnswer(t *testing.T) {
	body := noise(4, 200_000)
	for name, second := range map[string]func(http.ResponseWriter){
		"the same":    func(w http.ResponseWriter) { chunk(w, body) },
		"other bytes": func(w http.ResponseWriter) { chunk(w, "x"+body) },
		"shorter":     func(w http.ResponseWriter) { chunk(w, body[:10]) },
		"another tag": func(w http.ResponseWriter) { w.Header().Set("Etag", "2"); chunk(w, body) },
		"a refusal":   func(w http.ResponseWriter) { http.Error(w, body, http.StatusServiceUnavailable) },
	} {
		answer := func(w http.ResponseWriter, call int32) {
			if call > 1 {
				second(w)
				return
			}
			chunk(w, body[:150_000])
			time.Sleep(time.Second)
			panic(http.ErrAbortHandler)
		}
		bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
			leader, follower := r.start(snapshot), r.start(snapshot)
			want := body[:150_000]
			if equal(t, "the leader was cut", leader.body() == want && leader.aborted, true); name == "the same" {
				want = body
			}
			equal(t, name+": the follower's body is right", follower.body() == want, true)
			equal(t, name+": the follower was cut", follower.aborted, want != body)
			equal(t, "entries", r.Stats().Entries, 0)
		})
	}
}

func TestStalledClientsOfManyShapesStayWithinTheCache(t *testing.T) {
	const size = 16 << 20
	body := noise(5, 2<<20)
	bubble(t, collapse.Options{CacheSize: size}, nil, func(t *testing.T, r *rig) {
		r.upstream(func(w http.ResponseWriter, _ *http.Request, _ int32) {
			// The gate would cut a client that stalls behind the collapser's back.
			defer time.AfterFunc(time.Minute, func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) }).Stop()
			chunk(w, body)
		})
		for i := range 40 {
			r.start(fmt.Sprint(snapshot, "&where=", i)).stalls.Store(true)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(2 * time.Second)
		synctest.Wait()
		if used := r.Stats().Bytes; used > size || used < size/2 {
			t.Errorf("%d bytes are in use, want most of %d", used, size)
		}
		a, b := r.start(snapshot), r.start(snapshot)
		equal(t, "sound clients are served", a.body() == body && b.body() == body, true)
		equal(t, "their time", b.took, time.Second)
	})
}

func TestTheLeastRecentlyUsedAnswerMakesRoom(t *testing.T) {
	body := noise(6, 1<<20)
	bubble(t, collapse.Options{CacheSize: 4 << 20}, func(w http.ResponseWriter, _ int32) { chunk(w, body) }, func(t *testing.T, r *rig) {
		for _, where := range "abcad" {
			r.get(snapshot + "&where=" + string(where))
		}
		equal(t, "entries", r.Stats().Entries, 3)
		equal(t, "the one that was used again is kept", r.get(snapshot+"&where=a").hit(), true)
		equal(t, "the oldest is kept", r.get(snapshot+"&where=b").hit(), false)
	})
}

func TestAKeptAnswerTakesLittleMoreThanItsBody(t *testing.T) {
	for _, size := range []int{2000, 20_000, 140_000} {
		bubble(t, collapse.Options{}, func(w http.ResponseWriter, _ int32) { chunk(w, noise(7, size)) }, func(t *testing.T, r *rig) {
			r.get(snapshot)
			if used := int(r.Stats().Bytes); used < size || used > size+2000 {
				t.Errorf("a body of %d bytes takes %d", size, used)
			}
		})
	}
}

func TestTrailersReachTheLeaderAndAreNotKept(t *testing.T) {
	answer := func(w http.ResponseWriter, _ int32) {
		chunk(w, "rows")
		synctest.Wait()
		w.Header().Set(http.TrailerPrefix+"Sum", "1")
	}
	bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
		equal(t, "trailer", r.get(snapshot).Result().Trailer.Get("Sum"), "1")
		equal(t, "entries", r.Stats().Entries, 0)
	})
}
