package cpu

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// requestTiles has Linux grant the tiles' state to all threads. Without that, their first instruction is a fault.
func requestTiles() error {
	const requestPermission, tileData = 0x1023, 18
	if _, _, errno := unix.Syscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0); errno != 0 {
		return fmt.Errorf("the system does not grant the tiles: %w", errno)
	}
	return nil
}
