// The tag keeps `go vet` from asking for the library, which `setup` unpacks.
//go:build ignore

// A service logs an account whose JSON form itself logs. A health port and a cache sweeper stay alive.
package main

import (
	"encoding/json"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	log "github.com/sirupsen/logrus"
)

type account struct{ id int }

func (a account) MarshalJSON() ([]byte, error) {
	log.Warn("account serialised without its owner")
	return json.Marshal(a.id)
}

var sweeps atomic.Int64

func main() {
	log.SetFormatter(new(log.JSONFormatter))
	health, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go http.Serve(health, http.NotFoundHandler())
	go func() {
		for range time.Tick(time.Second) {
			sweeps.Add(1)
		}
	}()
	for id := 1; id <= 3; id++ {
		log.WithField("account", account{id}).Info("billed")
	}
}
