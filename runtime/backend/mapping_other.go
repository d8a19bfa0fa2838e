//go:build !linux

package backend

func advise([]byte) {}

func spare([]byte) {}
