package machine

import "golang.org/x/sys/cpu"

// Go has no fused multiply-add of float32, and exact products of f32 spend their time in little else.
func init() {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		fuseSingles = func(d, a, b, c *lanes, n int) {
			if n == warpSize {
				fuseWarp(d, a, b, c)
			} else {
				fuseInDoubles(d, a, b, c, n)
			}
		}
	}
}

//go:noescape
func fuseWarp(d, a, b, c *lanes)
