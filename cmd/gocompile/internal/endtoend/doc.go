// Package endtoend holds the tests that need a process of their own, or the repository as a whole.
package endtoend
