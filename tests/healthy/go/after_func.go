// Updates a map until time.AfterFunc sets a flag, on a single processor.
// Weak point: what ends the loop runs on the looping thread itself, after a preemption.
package main

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
)

func main() {
	runtime.GOMAXPROCS(1)
	var stop atomic.Bool
	time.AfterFunc(30*time.Second, func() { stop.Store(true) })
	hits := map[string]int{}
	fmt.Println("ready")
	for !stop.Load() {
		for _, page := range []string{"/", "/about", "/shop"} {
			hits[page]++
		}
	}
	fmt.Println(hits)
}
