package collapse_test

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/middleware"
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

// gatedChunk is chunk, and in the end cuts a client that stalls behind the collapser's
// back, as the gate would.
func gatedChunk(w http.ResponseWriter, body string) {
	defer time.AfterFunc(time.Hour, func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) }).Stop()
	chunk(w, body)
}

func TestADownloadStreamsToItsLeaderAndReachesTheOthersWhole(t *testing.T) {
	body := noise(1, 2_000_000)
	bubble(t, collapse.Options{CacheSize: collapse.NoCache}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			r.calls.Add(1)
			for piece := range slices.Chunk([]byte(body), 150_000) {
				chunk(w, string(piece))
				time.Sleep(4 * time.Second)
			}
		}))
		leader, follower := r.start(snapshot, "Cookie: a"), r.start(snapshot+"&handle=h&cache-buster=1", "Cookie: a")
		equal(t, "the leader's bytes at first", leader.received.Load(), 150_000)
		equal(t, "the follower's", follower.received.Load(), 0)
		leader.hangUp()
		equal(t, "the body is right", follower.body() == body, true)
		equal(t, "Cache-Status", follower.field("Cache-Status"), "gatekeeper; fwd=miss; collapsed")
		equal(t, "calls", r.calls.Load(), 1)
	})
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
	for cache, calls := range map[int64]int32{0: 1, 1 << 20: 4} {
		bubble(t, collapse.Options{CacheSize: cache}, func(w http.ResponseWriter, _ int32) { gatedChunk(w, body) }, func(t *testing.T, r *rig) {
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

func TestABodyThatMayBeCutHurtsOnlyItsLeader(t *testing.T) {
	const body, half = `[{"a":"]"},{"b":[1]}]`, `[{"a":"]"},{"b":[1]`
	for name, first := range map[string]http.HandlerFunc{
		"an abort": func(w http.ResponseWriter, _ *http.Request) {
			chunk(w, half)
			panic(http.ErrAbortHandler)
		},
		"no length and no chunks": func(w http.ResponseWriter, req *http.Request) {
			middleware.Unframed(req.Context())
			chunk(w, half)
		},
		"a cut that a proxy has hidden": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			chunk(w, half)
		},
	} {
		bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
			r.upstream(func(w http.ResponseWriter, req *http.Request, call int32) {
				if call == 1 {
					first(w, req)
					return
				}
				chunk(w, body)
			})
			r.start(snapshot)
			follower := r.start(snapshot)
			equal(t, name+": the follower's body", follower.body(), body)
			later := r.get(snapshot)
			equal(t, name+": a later client's body, and a hit", fmt.Sprint(later.body(), later.hit()), body+"true")
		})
	}
}

func TestACompressedBodyIsSharedOnlyIfItIsSeenToBeWhole(t *testing.T) {
	for coding, compress := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser {
			encoder, _ := zstd.NewWriter(w) // it fails only for bad options
			return encoder
		},
		"br": func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, // the gate reads none
	} {
		pack := func(text string) string {
			var b strings.Builder
			w := compress(&b)
			fmt.Fprint(w, text)
			w.Close()
			return b.String()
		}
		whole := pack(`[{"a":1}]`)
		for body, shared := range map[string]bool{whole: coding != "br", whole[:len(whole)/2]: false, pack(`[{"a":1}`): false} {
			answer := func(w http.ResponseWriter, _ int32) {
				w.Header().Set("Content-Type", "application/json")
				w.Header().Set("Content-Encoding", coding)
				chunk(w, body)
			}
			bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
				r.start(snapshot)
				r.get(snapshot)
				equal(t, fmt.Sprintf("%d bytes of %s are shared", len(body), coding), r.calls.Load() == 1, shared)
			})
		}
	}
}

func TestStalledClientsOfManyShapesStayWithinTheCache(t *testing.T) {
	const size = 16 << 20
	body := noise(5, 2<<20)
	bubble(t, collapse.Options{CacheSize: size}, nil, func(t *testing.T, r *rig) {
		r.upstream(func(w http.ResponseWriter, _ *http.Request, _ int32) { gatedChunk(w, body) })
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
		equal(t, "their times, of which one asks again", fmt.Sprint(a.took, b.took), "1s 2s")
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
