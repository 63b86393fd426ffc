// Counts words until SIGUSR1 arrives on a channel. A child process sends it.
// Weak point: the handlers of a Go program are all taken to be the runtime's.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	if err := exec.Command("sh", "-c", "sleep 30; kill -USR1 $PPID").Start(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready")
	for words := 0; ; {
		select {
		case <-signals:
			fmt.Println(words)
			return
		default:
			words += len(strings.Fields("one two three four"))
		}
	}
}
