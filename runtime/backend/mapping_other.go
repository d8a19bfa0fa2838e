//go:build !linux

package backend

func preferHugePages([]byte) {}
