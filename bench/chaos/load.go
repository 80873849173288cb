package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-serving/baton/bench/internal/rig"
)

const (
	clients = 32
	// One request in limitEvery is at a limit.
	limitEvery = 200
	// One request in conversationEvery starts a conversation.
	conversationEvery = 24
	// retryAfter is how long a client rests after a failure.
	retryAfter = time.Second
)

// clientKind is how a client treats its request.
type clientKind string

const (
	reads        clientKind = "reads"
	hangsUp      clientKind = "hangs up"
	stopsReading clientKind = "stops reading"
)

var (
	errHungUp = errors.New("the client hung up")
	errHang   = fmt.Errorf("nothing came for %v", rig.Patience)
)

// outcome is what became of one request. Times count from the start of the run.
type outcome struct {
	id, proxy  string
	clientKind clientKind
	atLimit    bool
	start, end time.Duration
	status     int
	// failure is nil if the answer ended in good order, and wrong if what came of it was right.
	failure, wrong error
	// prompt names the case and the salt.
	prompt       string
	promptTokens int
}

// load is clients that each send one request after another.
type load struct {
	cases []testCase
	seed  uint64
	began time.Time
	// target names the proxy for a request, and gives its URL.
	target func(*rand.Rand) (name, url string)

	sent, answered atomic.Int64
	mu             sync.Mutex
	outcomes       []outcome
}

// start returns the function that waits for the requests in flight, and starts no more.
func (l *load) start(ctx context.Context) (finish func()) {
	var running sync.WaitGroup
	wanted, stop := context.WithCancel(ctx)
	for range clients {
		running.Go(func() {
			var next *turn
			for wanted.Err() == nil {
				var result outcome
				result, next = l.send(ctx, l.sent.Add(1), next)
				if result.failure != nil && !errors.Is(result.failure, errHungUp) {
					rig.Sleep(wanted, retryAfter)
				}
			}
		})
	}
	return func() { stop(); running.Wait() }
}

// soFar returns the outcomes of the requests that have ended.
func (l *load) soFar() []outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.outcomes)
}

// checkStalled passes once a client that stopped reading has had its whole answer.
func (l *load) checkStalled(context.Context) error {
	if !slices.ContainsFunc(l.soFar(), func(o outcome) bool { return o.clientKind == stopsReading && o.failure == nil }) {
		return errors.New("no client that stops reading gets its answer")
	}
	return nil
}

// turn is a conversation's next request.
type turn struct {
	*testCase
	salt string
}

// send makes the request that the seed gives this number, or else the turn that is due, and returns any that follows.
func (l *load) send(life context.Context, number int64, due *turn) (outcome, *turn) {
	random := rand.New(rand.NewPCG(l.seed, uint64(number)<<8))
	result := outcome{id: fmt.Sprintf("chaos-%d", number), clientKind: reads}
	chosen := l.cases[firstPlainCase+random.IntN(caseCount-firstPlainCase)]
	ctx, hangUp := context.WithCancelCause(life)
	defer hangUp(nil)
	silence, react := time.AfterFunc(rig.Patience, func() { hangUp(errHang) }), func(int) {}
	defer silence.Stop()
	call := rig.Call{ID: result.id, OnChunk: func(count int) {
		silence.Reset(rig.Patience)
		react(count)
	}}
	switch {
	case due != nil:
		chosen = *due.testCase
	case number%150 == 0:
		result.clientKind, chosen = stopsReading, l.cases[random.IntN(bulkyCases)]
		call.Via, react = narrow, stall(ctx, hangUp, random)
	case number%250 == 125:
		chosen = l.cases[crowdCase]
	case number%limitEvery == 1:
		limits := l.cases[caseCount:]
		result.atLimit, chosen = true, limits[int(number/limitEvery)%len(limits)]
	case number%conversationEvery == 6:
		chosen = l.cases[crowdCase+1+random.IntN(conversationCases)]
	case number%24 == 0:
		result.clientKind = hangsUp
		defer time.AfterFunc(time.Duration(random.ExpFloat64()*float64(20*time.Millisecond)), func() { hangUp(errHungUp) }).Stop()
	case number%24 == 12:
		last := 1 + random.IntN(8)
		result.clientKind, react = hangsUp, func(count int) {
			if count == last {
				hangUp(errHungUp)
			}
		}
	}
	// A salt of its own makes a request's KV travel. The others share prefixes.
	call.Body = maps.Clone(chosen.body)
	if due != nil {
		call.Body["cache_salt"] = due.salt
	} else if chosen.next != nil || random.IntN(4) > 0 {
		call.Body["cache_salt"] = result.id
	}
	result.prompt = fmt.Sprint(chosen.number, " ", call.Body["cache_salt"])
	result.start = time.Since(l.began)
	result.proxy, call.URL = l.target(random)
	answer := call.Ask(ctx)
	result.end, result.status, result.failure = time.Since(l.began), answer.Status, answer.Err
	result.wrong, result.promptTokens = answer.Contradicts(chosen.reference), answer.Usage.PromptTokens
	if answer.Err == nil {
		l.answered.Add(1)
	} else if cause := context.Cause(ctx); cause != nil {
		result.failure = cause
	}
	if life.Err() == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.outcomes = append(l.outcomes, result)
	}
	if chosen.next == nil {
		return result, nil
	}
	return result, &turn{chosen.next, call.Body["cache_salt"].(string)}
}

// stall stops reading for some seconds, and then goes on or hangs up.
func stall(ctx context.Context, hangUp context.CancelCauseFunc, random *rand.Rand) func(int) {
	pause, leaves := between(random, time.Second, 5*time.Second), random.IntN(3) == 0
	return func(count int) {
		if count == 1 && rig.Sleep(ctx, pause) && leaves {
			hangUp(errHungUp)
		}
	}
}

// narrow has a small window and small segments, by which the server's kernel
// sizes its own buffer. Else megabytes would fit, and no write would ever block.
var narrow = &http.Transport{DisableKeepAlives: true, DialContext: (&net.Dialer{
	Control: func(_, _ string, socket syscall.RawConn) error {
		var err error
		controlErr := socket.Control(func(fd uintptr) {
			err = errors.Join(
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 8<<10),
				syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 536))
		})
		return errors.Join(controlErr, err)
	},
}).DialContext}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
