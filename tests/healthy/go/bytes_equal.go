// Steps a generator until the 64 bytes that it fills equal a recorded block.
// Weak point: bytes.Equal compares with vector instructions, and gives the same mask nearly always.
package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

func fill(block []byte, seed uint64) {
	for i := 0; i < len(block); i += 8 {
		seed = (seed ^ seed>>31) * 0xd6e8feb86659fd93
		binary.LittleEndian.PutUint64(block[i:], seed)
	}
}

func main() {
	recorded, block := make([]byte, 64), make([]byte, 64)
	fill(recorded, 1_500_000_000)
	var seed uint64
	fmt.Println("ready")
	for !bytes.Equal(block, recorded) {
		seed++
		fill(block, seed)
	}
	fmt.Println(seed)
}
