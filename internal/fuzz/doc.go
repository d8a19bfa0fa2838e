// Package fuzz is a differential fuzzer for the whole compiler, and holds only tests. It runs random
// programs eagerly, compiled, in the reference interpreter and with one optional pass off, and requires
// the same results, writes, gradients and errors from each. The modes share one tape, so that is checked
// on the same programs against finite differences. So is each operation on its own, to the third order, and its
// VMap against a loop.
//
// By default it runs a fixed set of programs. To look for new faults:
//
//	go test ./internal/fuzz -run Programs -rapid.seed=0 -rapid.checks=5000 -timeout=0
//
// With -favour=Gradients,VMap every program draws those operations often.
//
// A new operation is one row of a table that operations_test.go lists, and a new dtype one row of the
// table in precision_test.go.
package fuzz
