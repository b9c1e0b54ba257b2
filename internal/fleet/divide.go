package fleet

import "sort"

// divide splits all of total among replicas with the given demands.
//
// Permits are poured in like water, to one level for all, in three stages. The
// first fills each replica up to its demand, or to a small share if it is idle.
// The second leaves room for demand to double, and the last spreads what nobody
// wants. Permits that do not divide evenly go to the earliest replicas.
func divide(total int, demands []int) []int {
	idle := idleShare(total, len(demands))
	stages := []func(demand int) int{
		func(demand int) int { return max(demand, idle) },
		func(demand int) int { return max(2*demand, idle) },
		func(int) int { return total },
	}
	shares, brims := make([]int, len(demands)), make([]int, len(demands))
	for _, brim := range stages {
		room := 0
		for i, demand := range demands {
			brims[i] = brim(demand)
			room += brims[i]
		}
		if room >= total {
			pour(total, shares, brims)
			break
		}
		copy(shares, brims)
	}
	return shares
}

// pour raises the lowest shares first, none above its brim, until they add up to
// total.
func pour(total int, shares, brims []int) {
	sumAt := func(level int) (sum int) {
		for i := range shares {
			sum += max(shares[i], min(level, brims[i]))
		}
		return sum
	}
	level := sort.Search(total, func(level int) bool { return sumAt(level+1) > total })
	left := total - sumAt(level)
	for i := range shares {
		shares[i] = max(shares[i], min(level, brims[i]))
		if left > 0 && shares[i] == level && level < brims[i] {
			shares[i]++
			left--
		}
	}
}

// idleShare is what each of n replicas keeps however busy the others are: a
// tenth of an even split. It is rounded up to one permit, unless idle replicas
// could then sit on more than half of them.
func idleShare(total, n int) int {
	if 2*n > total {
		return 0
	}
	return max(1, total/(10*n))
}

// evenShare is what each of n replicas uses without the database. It is never
// nothing, for such a replica cannot ask for more.
func evenShare(total, n int) int { return max(1, total/n) }
