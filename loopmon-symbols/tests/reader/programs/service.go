package main

import (
	"os"
	"syscall"
)

type T struct{ total int }
type BigT struct{ total int }

//go:noinline
func (t *T) m(step int) { t.total += step }

//go:noinline
func (t *BigT) m(step int) { t.total -= step }

//go:noinline
func handle(path string, retries int32, limit uint64) int { // handle's line
	if retries > 0 {
		return handle(path, retries-1, limit) + len(path)
	}
	wait()
	return int(limit)
}

//go:noinline
func wait() {
	var buffer [1]byte
	syscall.Write(1, []byte("ready\n"))
	syscall.Read(0, buffer[:])
}

//go:noinline
func recovers() {
	defer func() { recover() }()
	wait()
}

func main() {
	new(T).m(handle(os.Args[0], 2, 9))
	new(BigT).m(1)
	recovers()
}
