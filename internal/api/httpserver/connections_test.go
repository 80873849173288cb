package httpserver

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-serving/baton/internal/testkit/testnet"
)

const crowdLimit = 4

// serveCrowd serves requests that take as long as their query says.
func serveCrowd(t *testing.T) (ask func(takes time.Duration) error, dial func() net.Conn) {
	listener := testnet.ListenInMemory()
	limited := newLimitedListener(listener, crowdLimit, quiet)
	server := &http.Server{ConnState: limited.track, Handler: limited.guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		takes, _ := time.ParseDuration(r.URL.RawQuery)
		time.Sleep(takes)
	}))}
	go func() { _ = server.Serve(limited) }()
	t.Cleanup(func() { server.Close() })
	ask = func(takes time.Duration) error {
		return get(&http.Client{Transport: &http.Transport{DialContext: listener.Dial}}, "http://server/?"+takes.String())
	}
	return ask, func() net.Conn {
		conn, _ := listener.Dial(t.Context(), "", "")
		return conn
	}
}

func TestClientsBeyondTheLimitWaitAndNoneIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds = 3
		ask, _ := serveCrowd(t)
		var clients sync.WaitGroup
		began := time.Now()
		for range rounds * crowdLimit {
			clients.Go(func() {
				if err := ask(time.Minute); err != nil {
					t.Error(err)
				}
			})
		}
		clients.Wait()
		if took := time.Since(began); took < rounds*time.Minute || took > rounds*(time.Minute+requestGrace) {
			t.Errorf("%d rounds of a minute took %v", rounds, took)
		}
	})
}

func TestSlowClientsCannotLockOthersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ask, dial := serveCrowd(t)
		long := make(chan error)
		go func() { long <- ask(time.Hour) }()
		synctest.Wait()
		var slow []net.Conn
		for range crowdLimit - 1 {
			slow = append(slow, dial())
			fmt.Fprint(slow[len(slow)-1], "GET / HTTP/1.1\r\nHost: ")
		}
		began := time.Now()
		if err := ask(0); err != nil || time.Since(began) != requestGrace {
			t.Errorf("a new client got %v after %v", err, time.Since(began))
		}
		if _, err := slow[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the slowest client read %v", err)
		}
		if err := <-long; err != nil {
			t.Error(err)
		}
	})
}
