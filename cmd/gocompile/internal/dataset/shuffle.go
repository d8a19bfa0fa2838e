package dataset

import "math/bits"

// shuffled returns the row at place i of an epoch of n rows. The order is a Feistel network's, so it takes no
// memory. Checkpoints depend on it: it must never change.
func shuffled(i, n int, seed uint64, epoch int) int {
	const rounds = 8
	half := max(3, (bits.Len(uint(n-1))+1)/2) // narrower halves would favour some orders
	key, mask := mix(mix(seed)+uint64(epoch)), uint64(1)<<half-1
	// The network permutes all numbers of 2·half bits. Following it until one is below n permutes those.
	for x := uint64(i); ; {
		left, right := x>>half, x&mask
		for round := range uint64(rounds) {
			left, right = right, left^mix(mix(key+round)+right)&mask
		}
		if x = left<<half | right; x < uint64(n) {
			return int(x)
		}
	}
}

// mix is one step of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
