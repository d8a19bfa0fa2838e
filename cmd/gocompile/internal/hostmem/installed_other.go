//go:build !darwin

package hostmem

func installed() int { return Unknown }
