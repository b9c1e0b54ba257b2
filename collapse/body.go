package collapse

import "sync"

const (
	// blockSize is the unit in which a body is stored, charged and written to clients.
	blockSize = 128 << 10
	// smallBlock is how far a first block grows by doubling, which leaves garbage.
	smallBlock = 16 << 10
)

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

// A body is the bytes of an answer, and the places of its readers in them. One flight
// appends to it. It is guarded by the collapser's mutex, but bytes that have been
// appended never change, and may be read without.
type body struct {
	blocks  [][]byte // each but the last is blockSize long
	dropped int      // how many blocks before those are gone
	at      []int    // the readers that are in each block, and last those that are past all
	readers int      // their sum
	state   bodyState
	length  []string // the Content-Length, once it is whole
	leaked  bool     // a write may still be using a block, so none can be used again

	grew  signal // for readers
	moved signal // for the flight
}

type bodyState uint8

const (
	growing bodyState = iota
	ended             // it has all that its readers are to get
	cut
)

func (b *body) attach(n int) {
	if b.at == nil {
		b.at = make([]int, 1, 2)
	}
	b.at[0] += n
	b.readers += n
}

// move takes a reader from one block to another, both counted from the body's start.
func (b *body) move(from, to int) {
	if from != to {
		b.at[from-b.dropped]--
		b.at[to-b.dropped]++
		b.moved.send()
	}
}

// detach removes a reader, unless that was done when its block was dropped.
func (b *body) detach(from int) {
	if from >= b.dropped {
		b.at[from-b.dropped]--
		b.readers--
		b.moved.send()
	}
}

// extend shows readers a last block that has grown, or a new one after a full one.
func (b *body) extend(block []byte) {
	if last := len(b.blocks) - 1; last >= 0 && len(b.blocks[last]) < blockSize {
		b.blocks[last] = block
	} else {
		b.blocks, b.at = append(b.blocks, block), append(b.at, 0)
	}
	b.grew.send()
}

// full reports whether the first block is one that could be dropped.
func (b *body) full() bool { return len(b.blocks) > 0 && len(b.blocks[0]) == blockSize }

// starved reports whether some reader has had all that there is.
func (b *body) starved() bool { return b.at[len(b.blocks)] > 0 }

// dropFirst drops the first block, and with it any readers that are still there.
func (b *body) dropFirst() {
	if b.at[0] == 0 {
		b.reuse(b.blocks[0])
	}
	b.readers -= b.at[0]
	b.blocks[0] = nil
	b.blocks, b.at = b.blocks[1:], b.at[1:]
	b.dropped++
}

func (b *body) end(state bodyState) {
	b.state = state
	b.grew.send()
}

// trim fits a mostly empty last block to its bytes, in a body that nobody holds. It
// returns how many bytes that saves.
func (b *body) trim() int {
	last := len(b.blocks) - 1
	if last < 0 || cap(b.blocks[last]) < blockSize || len(b.blocks[last]) > blockSize/2 {
		return 0
	}
	block := b.blocks[last]
	b.blocks[last] = append(make([]byte, 0, len(block)), block...)
	b.reuse(block)
	return blockSize - len(block)
}

// recycle gives up the blocks of a body that nobody holds.
func (b *body) recycle() {
	for _, block := range b.blocks {
		b.reuse(block)
	}
	b.blocks = nil
}

func (b *body) reuse(block []byte) {
	if cap(block) == blockSize && !b.leaked {
		blocks.Put((*[blockSize]byte)(block[:blockSize]))
	}
}

// A signal wakes all who wait for it. It costs nothing while nobody does.
type signal struct{ ch chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) send() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}
