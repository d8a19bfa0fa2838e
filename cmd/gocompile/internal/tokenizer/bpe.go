package tokenizer

import (
	"math"
	"unicode/utf8"
)

const none = -1

// bpe is byte-pair encoding: a word starts as characters or bytes, and the adjacent pair that comes
// first in the list of merges is merged, until no pair is listed.
type bpe struct {
	ids    map[string]int32 // byte-level tokens are filed under their bytes
	merges map[pair]merge
	// joins[a][b] says that some merge puts a token that ends in byte a before one that starts with b.
	// Where it is false a word can be cut, so text that nothing splits still takes linear time.
	joins [256][256]bool

	byteLevel    bool
	ofByte       [256]int32 // the token that stands for one byte, or none
	unknown      int32      // or none, to drop what has no token
	fuseUnknown  bool
	ignoreMerges bool // a word that is a token is taken whole

	symbols []symbol
	queue   queue
}

type pair struct{ left, right int32 }

type merge struct{ rank, id int32 }

// A symbol is a token in a list that is linked by index. One that was merged away has the id none.
type symbol struct{ id, previous, next int32 }

// encode appends the ids of a word.
func (m *bpe) encode(ids []int32, word string, pieces []piece) []int32 {
	if m.ignoreMerges {
		if id, ok := m.ids[word]; ok {
			return append(ids, id)
		}
	}
	var last byte
	push := func(id int32) {
		spelling := pieces[id].spelling
		if !m.joins[last][spelling[0]] {
			ids = m.flush(ids)
		}
		n := int32(len(m.symbols))
		m.symbols, last = append(m.symbols, symbol{id, n - 1, n + 1}), spelling[len(spelling)-1]
	}
	wasUnknown := false
	for word != "" {
		size, id, known := 1, m.ofByte[word[0]], m.ofByte[word[0]] != none
		if !m.byteLevel {
			_, size = utf8.DecodeRuneInString(word)
			id, known = m.ids[word[:size]]
		}
		switch {
		case known:
			push(id)
		case m.hasBytes(word[:size]):
			for i := range size {
				push(m.ofByte[word[i]])
			}
			known = true
		case m.unknown != none && (!m.fuseUnknown || !wasUnknown):
			push(m.unknown)
		}
		word, wasUnknown = word[size:], !known
	}
	return m.flush(ids)
}

func (m *bpe) hasBytes(char string) bool {
	for i := range len(char) {
		if m.ofByte[char[i]] == none {
			return false
		}
	}
	return true
}

// flush merges the symbols, and moves them to ids.
func (m *bpe) flush(ids []int32) []int32 {
	symbols, end := m.symbols, int32(len(m.symbols))
	mergeAt := func(i int32) (merge, bool) {
		if i == none || symbols[i].next == end {
			return merge{}, false
		}
		found, ok := m.merges[pair{symbols[i].id, symbols[symbols[i].next].id}]
		return found, ok
	}
	consider := func(i int32) {
		if found, ok := mergeAt(i); ok {
			m.queue.push(uint64(found.rank)<<32 | uint64(i))
		}
	}
	for i := range end {
		consider(i)
	}
	for len(m.queue) > 0 {
		candidate := m.queue.pop()
		i := int32(candidate & math.MaxUint32)
		found, ok := mergeAt(i)
		if !ok || found.rank != int32(candidate>>32) {
			continue // one of the two has since been merged with its other neighbour
		}
		left, right := &symbols[i], &symbols[symbols[i].next]
		left.id, left.next, right.id = found.id, right.next, none
		if left.next != end {
			symbols[left.next].previous = i
		}
		consider(left.previous)
		consider(i)
	}
	for i := int32(0); i != end; i = symbols[i].next {
		ids = append(ids, symbols[i].id)
	}
	m.symbols = symbols[:0]
	return ids
}

// A queue is a binary min-heap of merges, each a rank above a position. container/heap would box every one.
type queue []uint64

func (q *queue) push(x uint64) {
	h := append(*q, x)
	for i := len(h) - 1; i > 0 && h[(i-1)/2] > h[i]; i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
	*q = h
}

func (q *queue) pop() uint64 {
	h := *q
	least := h[0]
	h[0], h = h[len(h)-1], h[:len(h)-1]
	for i, child := 0, 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1] < h[child] {
			child++
		}
		if h[i] <= h[child] {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	*q = h
	return least
}
