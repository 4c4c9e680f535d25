// Spends its time crossing each kind of stack switch in Go's runtime.
// Usage: gostacks MILLISECONDS [WORKLOAD...], where the time is CPU time for each workload.
package main

/*
void c_outer(void);
void c_inner(int rounds);
void c_start_thread(void);
void c_block(void);
*/
import "C"

import (
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	kept    []byte
	nowhere *int
	total   int64
)

//go:noinline
func deepen(levels int) byte {
	var frame [256]byte
	frame[levels] = byte(levels)
	if levels > 0 {
		frame[0] = deepen(levels - 1)
	}
	return frame[levels/2]
}

// The stack grows, and so moves, while C frames refer to it.
//
//export goCallback
func goCallback() {
	deepen(40)
	C.c_inner(20000)
}

//go:noinline
func nest(done chan bool) {
	C.c_outer()
	done <- true
}

//go:noinline
func callbacks() {
	done := make(chan bool)
	go nest(done)
	<-done
}

//go:noinline
func foreignThread() {
	C.c_start_thread()
}

//go:noinline
func shortCalls() {
	C.c_inner(0)
}

//go:noinline
func block() {
	C.c_block()
}

//go:noinline
func allocate() {
	kept = make([]byte, 40000)
}

//go:noinline
func readClock() {
	total += time.Now().UnixNano()
}

//go:noinline
func yield() {
	runtime.Gosched()
}

//go:noinline
func fault() {
	defer func() { _ = recover() }()
	*nowhere = 1
}

// It makes no calls, so only a signal can stop it.
//
//go:noinline
func spinUntil(stop *int32) {
	for atomic.LoadInt32(stop) == 0 {
	}
}

//go:noinline
func preempt() {
	stop := new(int32)
	go spinUntil(stop)
	var statistics runtime.MemStats
	runtime.Gosched()
	runtime.ReadMemStats(&statistics)
	atomic.StoreInt32(stop, 1)
}

var workloads = map[string]struct {
	run   func()
	batch int
}{
	"callbacks": {callbacks, 20}, "thread": {foreignThread, 1}, "calls": {shortCalls, 10000},
	"allocate": {allocate, 100}, "clock": {readClock, 10000}, "yield": {yield, 1000},
	"fault": {fault, 100}, "preempt": {preempt, 1}, "block": {block, 1},
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for _, name := range os.Args[2:] {
		workload := workloads[name]
		for end := cpuTime() + time.Duration(milliseconds)*time.Millisecond; cpuTime() < end; {
			for i := 0; i < workload.batch; i++ {
				workload.run()
			}
		}
	}
}
