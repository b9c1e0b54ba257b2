package proxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
)

// hopLines returns n header lines, and a Connection line that names them all.
func hopLines(n int) []string {
	names, lines := make([]string, n), make([]string, n)
	for i := range n {
		names[i], lines[i] = fmt.Sprint("x-HOP-", i), fmt.Sprint("X-Hop-", i, ": 1")
	}
	return append(lines, "Connection: "+strings.Join(names, " ,\t"))
}

func TestFieldsThatALongConnectionNamesGo(t *testing.T) {
	lines := append(hopLines(2000), "Connection: x-last", "X-Last: 1", "Keep-Alive: 5", "X-Hop: stays")
	onBothPaths(t, func(t *testing.T, via path) {
		_, body, _ := get(t, listen(t, via.to(t, mirror(t))), "/", lines...).response(t)
		equal(t, "request", body, "GET / HTTP/1.1\nX-Forwarded-For: 127.0.0.1\nX-Forwarded-Host: front\nX-Forwarded-Proto: http\nX-Hop: stays")

		says := "HTTP/1.1 204 No\r\n" + strings.Join(lines, "\r\n") + "\r\n\r\n"
		equal(t, "response", find(t, via, says, func(*http.Response) {}), "204 map[Outer:[1] X-Hop:[stays]]  map[]")
	})
}

// A header that is read again for each field would cost its size times their number.
func TestLongConnectionIsReadOnlyOnce(t *testing.T) {
	for name, filler := range map[string][]string{
		"one long line":    {strings.Repeat("a,", maxScanned)},
		"many short lines": slices.Repeat([]string{"a"}, maxScanned),
		"many empty lines": make([]string, maxScanned),
	} {
		lines := slices.Concat(filler, []string{"x-hop"})
		hop := hopByHopOf(http.Header{"Connection": lines})
		clear(lines)
		equal(t, name, hop.has("X-Hop"), true)
	}
}

func TestOrdinaryConnectionCostsNoAllocation(t *testing.T) {
	for _, lines := range [][]string{nil, {"keep-alive"}, {"close"}, {"keep-alive, Upgrade"}, {"Upgrade, HTTP2-Settings", "TE"}} {
		h := http.Header{"Connection": lines}
		equal(t, fmt.Sprint("allocations for ", lines), testing.AllocsPerRun(10, func() { hopByHopOf(h).has("Accept") }), 0)
	}
}

func FuzzConnectionMeansTheSameAtAnyLength(f *testing.F) {
	f.Add("a, X-hop\t,b", "x-HOP")
	f.Add("x-hop-2,,x hop", "X-Hop")
	f.Add("\u212a", "K") // the Kelvin sign, which Unicode folds to k
	f.Fuzz(func(t *testing.T, list, name string) {
		if !httpguts.ValidHeaderFieldName(name) {
			return
		}
		long := hopByHopOf(http.Header{"Connection": {list, strings.Repeat(",", maxScanned)}})
		equal(t, fmt.Sprintf("%q in %q", name, list), long.has(name), hopByHop{short: []string{list}}.has(name))
	})
}

// The time for each field should be about the same at every size.
func BenchmarkLongConnection(b *testing.B) {
	for _, n := range []int{40, 400, 4000} {
		lines := hopLines(n)
		says := "HTTP/1.1 204 No\r\n" + strings.Join(lines, "\r\n") + "\r\n\r\n"
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		for _, line := range lines {
			name, value, _ := strings.Cut(line, ": ")
			r.Header.Add(name, value)
		}
		for name, via := range paths {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				h := via.to(b, script(b, func(p peer, _ int) {
					for p.head() != "" {
						p.say(says)
					}
				}))
				for b.Loop() {
					h.ServeHTTP(httptest.NewRecorder(), r)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/field")
			})
		}
	}
}
