//go:build !amd64 && !arm64

package threads

func pause() {}
