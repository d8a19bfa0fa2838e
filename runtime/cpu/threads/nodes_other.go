//go:build !linux

package threads

func allowedCPUs() []int { return nil }

func (Node) pin() bool { return false }
