// Polls a sync.Map for the result of a job, and formats the job's key anew each time.
// Weak point: the wait allocates, and what it awaits is a key that is not there yet.
package main

import (
	"fmt"
	"sync"
	"time"
)

func main() {
	var results sync.Map
	results.Store("job-6", "ok")
	go func() {
		time.Sleep(30 * time.Second)
		results.Store("job-7", "ok")
	}()
	fmt.Println("ready")
	for {
		if result, found := results.Load(fmt.Sprintf("job-%d", 7)); found {
			fmt.Println(result)
			return
		}
	}
}
