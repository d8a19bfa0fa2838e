package trace

import "github.com/gocompile/gocompile/graph"

// slotTable holds the storages that a recording has made, read or written.
type slotTable struct {
	origin  *origin // nil until the recording makes a storage
	slots   []slot
	inputs  []int32            // slots, by the Index of each input
	outside map[*storage]int32 // the slots of the first inputs, for when their hints fail
	indexed int                // the inputs that outside has
}

// slot is a recording's view of one storage: the node that is its present value.
type slot struct {
	storage  *storage
	value    *graph.Node
	variable *graph.Node // value, as last read for the storage's leaf or edge
	fill     graph.Bits  // of the storage, which a collection may take
	number   int32       // the run-time number that holds fill, or -1 if that is part of the plan
	id       int32       // of the first value
	input    int32       // its Index, or -1 for a storage that an operation made

	made    bool // by this recording, so that it may end with it
	keep    bool // it is known to outlive the recording
	written bool
	rebased bool // a write has replaced the history that the storage came with
}

// find returns the slot of a storage that the recording has used, or nil.
func (t *slotTable) find(s *storage) *slot {
	if t.made(s) && s.slot >= 0 {
		return &t.slots[s.slot]
	}
	if s.owner() != nil || s.users.Load() == 0 {
		return nil
	}
	if at := int(s.hint.Load()); at < len(t.slots) && t.slots[at].storage == s {
		return &t.slots[at]
	}
	// Another goroutine uses the storage, and may have changed its hint.
	for _, at := range t.inputs[t.indexed:] {
		t.outside[t.slots[at].storage] = at
	}
	t.indexed = len(t.inputs)
	if at, ok := t.outside[s]; ok {
		return &t.slots[at]
	}
	return nil
}

func (t *slotTable) made(s *storage) bool { return s.origin == t.origin && s.origin != nil }

// created is made, but also for storages whose elements came from the host.
func (t *slotTable) created(s *storage) bool {
	return t.made(s) || s.creator == t.origin && s.creator != nil
}

// newSlot adds a slot for a storage and its first value.
func (t *slotTable) newSlot(s *storage, value *graph.Node) *slot {
	added := extend(&t.slots)
	added.storage, added.value, added.id = s, value, int32(value.ID)
	return added
}

func (s *storage) markRead() bool {
	for s.owner() == nil {
		users := s.users.Load()
		if users < 0 {
			return false
		}
		if s.users.CompareAndSwap(users, users+1) {
			s.noteUse()
			return true
		}
	}
	return false
}

// isConstant reports whether the slot's input is a filled storage that need not exist.
func (s *slot) isConstant() bool { return s.input >= 0 && s.made && !s.keep }

func (t *slotTable) input(index int) *slot { return &t.slots[t.inputs[index]] }

// release lets go of every storage. The recording has that liveness unless it failed or was eager. The
// storages whose values it made and did not store are left pending.
func (t *slotTable) release(l *liveness) {
	for _, at := range t.inputs {
		switch s := &t.slots[at]; {
		case !s.made && s.written:
			s.storage.users.Store(0)
		case !s.made:
			s.storage.users.Add(-1)
		case l != nil && s.storage != nil && s.written && !s.keep:
			s.storage.state = pending
		}
	}
	if t.origin != nil {
		t.origin.liveness = l
		t.origin.owner.Store(nil)
	}
	clear(t.outside)
	*t = slotTable{slots: emptied(t.slots), inputs: t.inputs[:0], outside: t.outside}
}
