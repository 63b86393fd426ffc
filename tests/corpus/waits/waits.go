// Deadlocks and healthy waits in Go. The argument names the function to run.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	moment = 100 * time.Millisecond
	long   = 100 * time.Second
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The runtime ends a program whose goroutines all sleep, so each deadlock has a port or a ticker, as a service does.
func serve(handler http.HandlerFunc) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go http.Serve(listener, handler)
	return "http://" + listener.Addr().String()
}

func tick() {
	go func() {
		for now := range time.Tick(time.Second) {
			fmt.Fprintln(os.Stderr, now)
		}
	}()
}

func together(tasks ...func()) {
	var group sync.WaitGroup
	for _, task := range tasks {
		group.Add(1)
		go func(task func()) {
			defer group.Done()
			task()
		}(task)
	}
	group.Wait()
}

// A driver whose every query gives endless empty rows.
type database struct{ driver.Conn }
type rows struct{}

func (database) Open(string) (driver.Conn, error)                  { return database{}, nil }
func (database) Close() error                                      { return nil }
func (database) Query(string, []driver.Value) (driver.Rows, error) { return rows{}, nil }
func (rows) Columns() []string                                     { return nil }
func (rows) Close() error                                          { return nil }
func (rows) Next([]driver.Value) error                             { return nil }

func openDatabase() *sql.DB {
	sql.Register("empty", database{})
	db := must(sql.Open("empty", ""))
	db.SetMaxOpenConns(1)
	return db
}

type store struct {
	sync.Mutex
	items map[string]int
}

func (s *store) take(key string) bool {
	s.Lock()
	if s.items[key] == 0 {
		return false
	}
	s.items[key]--
	s.Unlock()
	return true
}

// Deadlocks.

func readLockTwice() {
	serve(http.NotFound)
	var ring sync.RWMutex
	owner := func() { ring.RLock(); defer ring.RUnlock() }
	closest := func() { ring.RLock(); defer ring.RUnlock(); time.Sleep(2 * moment); owner() }
	add := func() { time.Sleep(moment); ring.Lock(); defer ring.Unlock() }
	together(closest, add)
}

func rowsLeftOpen() {
	tick()
	db := openDatabase()
	users := must(db.Query("select users"))
	defer users.Close()
	for users.Next() {
		must(db.Query("select orders")).Close()
	}
}

func closeBeforeRows() {
	tick()
	connection := must(openDatabase().Conn(context.Background()))
	must(connection.QueryContext(context.Background(), "select users"))
	connection.Close()
}

func unlockDropped() {
	stock := &store{items: map[string]int{"pear": 5}}
	address := serve(func(_ http.ResponseWriter, request *http.Request) { stock.take(request.URL.Path[1:]) })
	for _, item := range []string{"/pear", "/plum", "/pear"} {
		must(http.Get(address + item)).Body.Close()
	}
}

func waitBeforeReceive() {
	tick()
	results := make(chan int)
	together(func() { results <- 1 }, func() { results <- 2 })
	fmt.Println(<-results + <-results)
}

func swappedUntilSignal() {
	var sessions, metrics sync.Mutex
	update := func(first, second *sync.Mutex) {
		first.Lock()
		defer first.Unlock()
		time.Sleep(moment)
		second.Lock()
		defer second.Unlock()
	}
	go update(&sessions, &metrics)
	go update(&metrics, &sessions)
	untilSignal()
}

func closeDropped() {
	serve(http.NotFound)
	lines := make(chan string)
	go func() {
		for _, line := range os.Environ() {
			lines <- line
		}
	}()
	for range lines {
	}
}

func sendUnderLock() {
	tick()
	var state sync.Mutex
	events := make(chan int, 1)
	go func() {
		for range events {
			state.Lock()
			state.Unlock()
		}
	}()
	state.Lock()
	defer state.Unlock()
	for event := 0; event < 5; event++ {
		events <- event
	}
}

func errorsUnread() {
	command := exec.Command("sh", "-c", "seq 100000 >&2; echo done")
	output, errors := must(command.StdoutPipe()), must(command.StderrPipe())
	command.Start()
	io.ReadAll(output)
	io.ReadAll(errors)
	command.Wait()
}

func doneDropped() {
	serve(http.NotFound)
	var group sync.WaitGroup
	for _, path := range []string{"/", "/missing"} {
		group.Add(1)
		go func(path string) {
			if _, err := os.Stat(path); err != nil {
				return
			}
			group.Done()
		}(path)
	}
	group.Wait()
}

func broadcastDropped() {
	tick()
	changed, isLeader := sync.NewCond(new(sync.Mutex)), false
	time.AfterFunc(moment, func() { changed.L.Lock(); isLeader = true; changed.L.Unlock() })
	changed.L.Lock()
	for !isLeader {
		changed.Wait()
	}
}

func pipeWithoutReader() {
	serve(http.NotFound)
	body, writer := io.Pipe()
	fmt.Fprintln(writer, "upload")
	writer.Close()
	io.Copy(io.Discard, body)
}

// Healthy waits.

func untilSignal() {
	stop, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	<-stop.Done()
}

func server() {
	must(http.Get(serve(http.NotFound))).Body.Close()
	select {}
}

func poolUntilSignal() {
	jobs := make(chan int)
	work := func() {
		for range jobs {
		}
	}
	together(work, work, func() { untilSignal(); close(jobs) })
}

// The timer is the only thing that refers to the lock.
func timerUnlocks() {
	var throttle sync.Mutex
	throttle.Lock()
	time.AfterFunc(long, throttle.Unlock)
	throttle.Lock()
}

func contextDeadline() {
	db := openDatabase()
	defer must(db.Query("select users")).Close()
	limit, cancel := context.WithTimeout(context.Background(), long)
	defer cancel()
	db.QueryContext(limit, "select orders")
}

func handlerReleases() {
	var login sync.WaitGroup
	login.Add(1)
	serve(func(http.ResponseWriter, *http.Request) { login.Done() })
	login.Wait()
}

func lockOverRequest() {
	address := serve(func(http.ResponseWriter, *http.Request) { time.Sleep(long) })
	var token sync.Mutex
	refresh := func() { token.Lock(); defer token.Unlock(); http.Get(address) }
	together(refresh, refresh, refresh)
}

// One goroutine locks and another unlocks, which Go allows.
func lockHandedOver() {
	var busy sync.Mutex
	jobs := make(chan int)
	go func() {
		for range jobs {
			bufio.NewReader(os.Stdin).ReadString('\n')
			busy.Unlock()
		}
	}()
	for job := 0; job < 3; job++ {
		busy.Lock()
		jobs <- job
	}
}

// A forgotten goroutine does not stop the service, which holds no lock for it.
func leakInServer() {
	address := serve(func(http.ResponseWriter, *http.Request) {
		late := make(chan int)
		go func() { time.Sleep(moment); late <- 1 }()
		select {
		case <-late:
		case <-time.After(moment / 10):
		}
	})
	must(http.Get(address)).Body.Close()
	untilSignal()
}

// Nobody closes the channel: it only keeps main from returning.
func foreverChannel() {
	forever := make(chan bool)
	serve(http.NotFound)
	tick()
	<-forever
}

// The workers never finish, so the group only keeps main from returning.
func groupNeverDone() {
	var group sync.WaitGroup
	group.Add(1)
	serve(http.NotFound)
	group.Wait()
}

func slowChild() {
	together(func() { exec.Command("sh", "-c", "sleep 100; echo done").CombinedOutput() })
}

func main() {
	fmt.Println("ready")
	map[string]func(){
		"read_lock_twice": readLockTwice, "rows_left_open": rowsLeftOpen, "close_before_rows": closeBeforeRows,
		"unlock_dropped": unlockDropped, "wait_before_receive": waitBeforeReceive, "close_dropped": closeDropped,
		"swapped_until_signal": swappedUntilSignal, "send_under_lock": sendUnderLock, "errors_unread": errorsUnread,
		"done_dropped": doneDropped, "broadcast_dropped": broadcastDropped, "pipe_without_reader": pipeWithoutReader,
		"server": server, "pool_until_signal": poolUntilSignal, "timer_unlocks": timerUnlocks,
		"context_deadline": contextDeadline, "handler_releases": handlerReleases, "lock_over_request": lockOverRequest,
		"lock_handed_over": lockHandedOver, "leak_in_server": leakInServer, "forever_channel": foreverChannel,
		"group_never_done": groupNeverDone, "slow_child": slowChild,
	}[os.Args[1]]()
}
