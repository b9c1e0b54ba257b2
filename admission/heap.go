package admission

import stdheap "container/heap"

// An order sorts the members of a heap. It has no state: its type is the order.
type order[T any] interface {
	before(a, b T) bool
	// slot is where a member keeps its index plus one, or zero if it is in no heap.
	slot(member T) *int
}

// A heap is a priority queue whose members can be moved and removed in
// logarithmic time. The zero value is empty.
type heap[T any, O order[T]] struct {
	order   O
	members []T
}

func (h *heap[T, O]) first() T { return h.members[0] }

// place adds m, or moves it to where it now belongs.
func (h *heap[T, O]) place(m T) {
	if slot := *h.order.slot(m); slot > 0 {
		stdheap.Fix(h, slot-1)
	} else {
		stdheap.Push(h, m)
	}
}

// remove takes m out, if it is in.
func (h *heap[T, O]) remove(m T) {
	if slot := *h.order.slot(m); slot > 0 {
		stdheap.Remove(h, slot-1)
	}
}

// The rest is for container/heap.

func (h *heap[T, O]) Len() int { return len(h.members) }

func (h *heap[T, O]) Less(i, j int) bool { return h.order.before(h.members[i], h.members[j]) }

func (h *heap[T, O]) Swap(i, j int) {
	m := h.members
	m[i], m[j] = m[j], m[i]
	*h.order.slot(m[i]), *h.order.slot(m[j]) = i+1, j+1
}

func (h *heap[T, O]) Push(x any) {
	m, _ := x.(T)
	h.members = append(h.members, m)
	*h.order.slot(m) = len(h.members)
}

func (h *heap[T, O]) Pop() any {
	var none T
	last := len(h.members) - 1
	m := h.members[last]
	h.members[last], h.members = none, h.members[:last]
	*h.order.slot(m) = 0
	return m
}
