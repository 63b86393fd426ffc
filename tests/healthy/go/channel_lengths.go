// A dispatcher looks at the lengths of five channels, and takes from whichever has a job.
// Weak point: the round keeps an idle count for each, so it writes as it waits.
package main

import (
	"fmt"
	"time"
)

func main() {
	queues := make([]chan int, 5)
	for i := range queues {
		queues[i] = make(chan int, 8)
	}
	go func() {
		for job := 0; job < 30; job++ {
			time.Sleep(time.Second)
			queues[job%len(queues)] <- job
		}
	}()
	idle := make([]int, len(queues))
	fmt.Println("ready")
	for done := 0; done < 30; {
		for i, queue := range queues {
			if len(queue) == 0 {
				idle[i]++
				continue
			}
			<-queue
			done++
		}
	}
	fmt.Println(idle)
}
