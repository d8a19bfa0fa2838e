package guards

import "sync"

// Cache holds the most recently used plans. It is safe for concurrent use.
type Cache[P any] struct {
	// Limit is the most that it holds. It must be set before use.
	Limit int

	mu sync.Mutex
	// An entry that is used moves to young. When young is full, it becomes old, and old is dropped.
	young, old map[string]*P
}

// Get returns the plan for a key, or nil.
func (c *Cache[P]) Get(key Key) *P {
	c.mu.Lock()
	defer c.mu.Unlock()
	plan := c.young[string(key)]
	if plan == nil {
		if plan = c.old[string(key)]; plan != nil {
			c.put(key, plan)
		}
	}
	return plan
}

// Put stores the plan for a key.
func (c *Cache[P]) Put(key Key, plan *P) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(key, plan)
}

func (c *Cache[P]) put(key Key, plan *P) {
	if c.young == nil || len(c.young) >= c.Limit/2 {
		c.young, c.old = map[string]*P{}, c.young
	}
	c.young[string(key)] = plan
}
