//go:build !cgo

package main

//go:noinline
func work() {
	for i := 0; i < 1000000; i++ {
	}
}
