package runtime

import "github.com/gocompile/gocompile/runtime/gpu/driver"

// Attach makes a test's own device the present one, under a name that no other has had.
func Attach(name string, device driver.Device) error {
	choice.Lock()
	defer choice.Unlock()
	return attach(name, func() (driver.Device, error) { return device, nil })
}

// HostBytes returns the size of the host's pool, without its arenas.
func HostBytes() int {
	memory.mu.Lock()
	defer memory.mu.Unlock()
	return memory.mapped
}
