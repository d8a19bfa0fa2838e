//go:build !linux || !amd64

package cpu

import "errors"

func requestTiles() error { return errors.New("the tiles are used only on Linux") }
