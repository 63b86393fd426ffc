// Fills twelve shards of 16 MB, each after a long key derivation, and keeps them.
// Weak point: the heap grows with each pass of a short outer loop around a long inner one.
package main

import (
	"bytes"
	"fmt"
)

func derive(key uint64) uint64 {
	for round := 0; round < 1_500_000_000; round++ {
		key = key*31 + 7
	}
	return key
}

func main() {
	shards := map[string][]byte{}
	fmt.Println("ready")
	for _, name := range "abcdefghijkl" {
		shards[string(name)] = bytes.Repeat([]byte{byte(derive(uint64(name)))}, 16<<20)
	}
	fmt.Println(len(shards))
}
