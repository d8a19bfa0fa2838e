package runtime

import "github.com/gocompile/gocompile/runtime/gpu/driver"

// Attach makes a test's own device the present one, under a name that no other has had.
func Attach(name string, device driver.Device) error {
	choice.Lock()
	defer choice.Unlock()
	return attach(name, func() (driver.Device, error) { return device, nil })
}
