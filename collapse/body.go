package collapse

import (
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
)

const (
	// blockSize is the unit in which a body is stored, charged and written to clients.
	blockSize = 128 << 10
	// smallBlock is how far a first block grows by doubling, which leaves garbage.
	smallBlock = 16 << 10
)

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

func newBlock(size int) []byte {
	if size == blockSize {
		return blocks.Get().(*[blockSize]byte)[:0]
	}
	return make([]byte, 0, size)
}

// A body is the bytes of an answer. One flight appends to it, and bytes that have been
// appended never change.
type body struct {
	mu     sync.Mutex
	blocks [][]byte // each but the last is blockSize long
	size   int
	state  bodyState
	length []string      // the Content-Length, once it is whole
	grew   chan struct{} // made by the leader's client when it has had all that there is

	leaked bool // a write may still be using a block; guarded by the collapser's mutex
}

type bodyState uint8

const (
	growing bodyState = iota
	whole
	partial // it has all that the leader's client is to get from it
	cut
)

// extend takes a last block that has grown, or a new one after a full one.
func (b *body) extend(block []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.blocks = append(b.blocks[:b.size/blockSize], block)
	b.size = (len(b.blocks)-1)*blockSize + len(block)
	b.wakeLocked()
}

// end says that nothing more will be appended. Only the first call counts.
func (b *body) end(state bodyState) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state != growing {
		return
	}
	b.state = state
	if state == whole {
		b.length = []string{strconv.Itoa(b.size)}
	}
	b.wakeLocked()
}

func (b *body) wakeLocked() {
	if b.grew != nil {
		close(b.grew)
		b.grew = nil
	}
}

// from returns some of the bytes from an offset on. If there are none yet, it returns
// a channel that is closed when that has changed.
func (b *body) from(offset int) (_ []byte, more <-chan struct{}, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.state == cut:
		return nil, nil, io.ErrUnexpectedEOF
	case offset < b.size:
		return b.blocks[offset/blockSize][offset%blockSize:], nil, nil
	case b.state != growing:
		return nil, nil, io.EOF
	}
	b.grew = make(chan struct{})
	return nil, b.grew, nil
}

// reader is for a body that is whole, and that the caller holds.
func (b *body) reader() io.Reader { return new(net.Buffers(slices.Clone(b.blocks))) }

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
