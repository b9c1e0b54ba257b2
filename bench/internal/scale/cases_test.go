package scale

import (
	"slices"
	"testing"
)

func TestEveryClientAndEveryShapeIsInTheCrowd(t *testing.T) {
	for _, s := range scenarios() {
		counts, clients := s.audience(), 0
		for _, n := range counts {
			clients += n
		}
		if len(counts) != s.shapes || clients != s.clients || slices.Min(counts) < 1 {
			t.Errorf("%s: got %d clients on %d shapes, want %d on %d and none empty", s.name, clients, len(counts), s.clients, s.shapes)
		}
	}
}
