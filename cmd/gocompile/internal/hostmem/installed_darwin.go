package hostmem

import "golang.org/x/sys/unix"

func installed() int {
	bytes, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return Unknown
	}
	return int(bytes)
}
