// Recovers a forgotten counter from its token, with a constant-time comparison.
// Weak point: no branch depends on the bytes that are compared.
package main

import (
	"crypto/subtle"
	"encoding/binary"
	"fmt"
)

func token(into []byte, counter uint64) []byte {
	binary.BigEndian.PutUint64(into, counter*0x9e3779b97f4a7c15)
	return into
}

func main() {
	known, guess := token(make([]byte, 8), 3_500_000_000), make([]byte, 8)
	var counter uint64
	fmt.Println("ready")
	for subtle.ConstantTimeCompare(token(guess, counter), known) == 0 {
		counter++
	}
	fmt.Println(counter)
}
