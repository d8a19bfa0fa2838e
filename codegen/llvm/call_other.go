//go:build !amd64

package llvm

func callDirectly(Function, *Args) bool { return false }
