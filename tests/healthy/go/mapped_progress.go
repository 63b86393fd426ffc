// Follows a child's progress through a mapped file, until that says "done".
// Weak point: the shared bytes are copied to the heap before they are compared.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	file, err := os.CreateTemp(".", "progress")
	must(err)
	defer os.Remove(file.Name())
	must(file.Truncate(64))
	status, err := syscall.Mmap(int(file.Fd()), 0, 64, syscall.PROT_READ, syscall.MAP_SHARED)
	must(err)
	job := exec.Command("sh", "-c", "sleep 30; printf done")
	job.Stdout = file
	must(job.Start())
	fmt.Println("ready")
	for !strings.HasPrefix(string(status), "done") {
	}
	must(job.Wait())
}
