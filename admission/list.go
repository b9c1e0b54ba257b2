package admission

// A list is doubly linked through links that its members carry, so that joining
// and leaving allocate nothing.
type list[T comparable] struct {
	first, last *link[T]
	len         int
}

type link[T comparable] struct {
	prev, next *link[T]
	value      T
}

func (l *list[T]) push(k *link[T], value T) {
	*k = link[T]{prev: l.last, value: value}
	if l.last != nil {
		l.last.next = k
	} else {
		l.first = k
	}
	l.last = k
	l.len++
}

func (l *list[T]) remove(k *link[T]) {
	if k.prev != nil {
		k.prev.next = k.next
	} else {
		l.first = k.next
	}
	if k.next != nil {
		k.next.prev = k.prev
	} else {
		l.last = k.prev
	}
	*k = link[T]{}
	l.len--
}
