// gocalls N: calls handle N times, each on a new goroutine whose stack is too small for it.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
)

//go:noinline
func handle(n int) byte {
	var buffer [20000]byte
	buffer[n%len(buffer)] = 1
	return first(buffer[:])
}

//go:noinline
func first(buffer []byte) byte { return buffer[0] }

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	var group sync.WaitGroup
	for i := 0; i < count; i++ {
		group.Add(1)
		go func(n int) {
			handle(n)
			group.Done()
		}(i)
		// A collection preempts goroutines, which also restarts the function that they are entering.
		if i%50 == 0 {
			runtime.GC()
		}
	}
	group.Wait()
}
