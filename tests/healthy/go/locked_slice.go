// A consumer takes the pending events from a slice under a mutex, and leaves nil in its place.
// Weak point: the loop writes everything that it tests.
package main

import (
	"fmt"
	"sync"
	"time"
)

type inbox struct {
	sync.Mutex
	events []int
}

func (b *inbox) drain() []int {
	b.Lock()
	defer b.Unlock()
	events := b.events
	b.events = nil
	return events
}

func main() {
	var box inbox
	go func() {
		for event := 0; event < 30; event++ {
			time.Sleep(time.Second)
			box.Lock()
			box.events = append(box.events, event)
			box.Unlock()
		}
	}()
	fmt.Println("ready")
	for seen := 0; seen < 30; {
		seen += len(box.drain())
	}
}
