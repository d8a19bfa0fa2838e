//go:build amd64 || arm64

package threads

// pause tells the core that this is a spin loop, so that it favours its other hardware thread.
func pause()
