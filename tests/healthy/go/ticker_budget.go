// Encodes a number over and over, and stops when it has received 30 ticks.
// Weak point: the exit tests a local count, which only a runtime timer's channel advances.
package main

import (
	"fmt"
	"strconv"
	"time"
)

func main() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	buffer := make([]byte, 0, 32)
	fmt.Println("ready")
	for ticks := 0; ticks < 30; {
		select {
		case <-ticker.C:
			ticks++
		default:
			buffer = strconv.AppendInt(buffer[:0], 1234567, 10)
		}
	}
}
