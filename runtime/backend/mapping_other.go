//go:build !linux

package backend

func advise([]byte) {}
