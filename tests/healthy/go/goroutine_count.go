// Waits for its workers to return by watching runtime.NumGoroutine, as leak tests do.
// Weak point: the awaited value is the runtime's own bookkeeping.
package main

import (
	"fmt"
	"runtime"
	"time"
)

func main() {
	before := runtime.NumGoroutine()
	for worker := 1; worker <= 3; worker++ {
		go time.Sleep(time.Duration(worker) * 10 * time.Second)
	}
	looks := make([]int, 8)
	fmt.Println("ready")
	for left := 3; left > 0; left = runtime.NumGoroutine() - before {
		looks[left%len(looks)]++
	}
	fmt.Println(looks)
}
