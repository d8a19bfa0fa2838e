package backend

// Mapped returns the size of the pool, without its arenas.
func (p *memoryPool) Mapped() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.mapped
}
