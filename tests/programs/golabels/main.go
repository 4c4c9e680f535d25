// Serves two tenants under pprof labels, one with three times the work of the other, in goroutines
// that take turns on the threads. Usage: golabels ROUNDS. Prints the release of Go.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"syscall"
)

// Nothing reads the pages in the middle of this, so the process never has them.
const (
	b64   = "................................................................"
	b512  = b64 + b64 + b64 + b64 + b64 + b64 + b64 + b64
	k4    = b512 + b512 + b512 + b512 + b512 + b512 + b512 + b512
	k32   = k4 + k4 + k4 + k4 + k4 + k4 + k4 + k4
	k256  = k32 + k32 + k32 + k32 + k32 + k32 + k32 + k32
	aloof = k256 + "small" + k256
)

//go:noinline
func large() { work(); work(); work() }

//go:noinline
func small() { work() }

//go:noinline
func unlabelled() { work() }

//go:noinline
func asleep() { syscall.Nanosleep(&syscall.Timespec{Sec: 1000}, nil) }

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	fmt.Println(runtime.Version())
	var served sync.WaitGroup
	serve := func(labels pprof.LabelSet, step func()) {
		defer served.Done()
		pprof.Do(context.Background(), labels, func(context.Context) {
			for i := 0; i < rounds; i++ {
				step()
				runtime.Gosched()
			}
		})
	}
	go serve(pprof.Labels("tenant", "asleep"), asleep)
	served.Add(3)
	go serve(pprof.Labels("tenant", "large", "pid", "1", "span_id", "00000000000000aa"), large)
	go serve(pprof.Labels("tenant", aloof[len(k256):][:5]), small)
	go serve(pprof.Labels(), unlabelled)
	served.Wait()
}
