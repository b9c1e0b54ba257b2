package fleet

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDivide(t *testing.T) {
	for name, c := range map[string]struct {
		total         int
		demands, want []int
	}{
		"alone":                      {300, []int{0}, []int{300}},
		"all idle":                   {300, []int{0, 0, 0}, []int{100, 100, 100}},
		"light load moves nothing":   {300, []int{7, 0, 30}, []int{100, 100, 100}},
		"room to double":             {300, []int{80, 0, 0}, []int{160, 70, 70}},
		"one busy":                   {300, []int{0, 300, 0}, []int{10, 280, 10}},
		"two busy":                   {24, []int{24, 24, 0}, []int{12, 11, 1}},
		"a modest demand is met":     {24, []int{24, 3, 0}, []int{20, 3, 1}},
		"the earliest go first":      {2, []int{0, 2, 2, 2}, []int{0, 1, 1, 0}},
		"idle ones give way if many": {3, []int{0, 0, 0, 3}, []int{0, 0, 0, 3}},
		"the largest limit":          {1e9, []int{1e9, 1e9}, []int{5e8, 5e8}},
	} {
		if got := divide(c.total, c.demands); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestDivideWastesNothingAndIsFair(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		total := 1 + rng.IntN(1<<rng.IntN(10))
		demands := make([]int, 1+rng.IntN(40))
		for i := range demands {
			demands[i] = rng.IntN(2) * rng.IntN(total+1)
		}
		shares, sum := divide(total, demands), 0
		for i, share := range shares {
			sum += share
			if share < idleShare(total, len(demands)) {
				t.Fatalf("divide(%d, %v) = %v: replica %d has less than an idle one's share", total, demands, shares, i)
			}
			if share < demands[i] && slices.Max(shares) > share+1 {
				t.Fatalf("divide(%d, %v) = %v: replica %d goes short while another has more", total, demands, shares, i)
			}
		}
		if sum != total {
			t.Fatalf("divide(%d, %v) = %v, which adds up to %d", total, demands, shares, sum)
		}
	}
}
