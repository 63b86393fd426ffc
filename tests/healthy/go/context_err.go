// Checksums a buffer until its context has expired.
// Weak point: the context is read under a mutex, and is cancelled by a timer that has no thread yet.
package main

import (
	"context"
	"fmt"
	"hash/adler32"
	"time"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	buffer := make([]byte, 256)
	var sum uint32
	fmt.Println("ready")
	for ctx.Err() == nil {
		sum += adler32.Checksum(buffer)
	}
	fmt.Println(sum)
}
