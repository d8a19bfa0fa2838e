// Package behaviour tests what users see of Compile, through the public API: guards, breaks, aliasing,
// failed steps and memory. It holds only tests.
package behaviour
