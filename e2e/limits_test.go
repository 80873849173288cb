//go:build limits && linux

package e2e

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// memoryCap bounds each process's peak resident memory.
	memoryCap  = 1e9
	refusalCPU = 100 * time.Millisecond
	together   = 8
)

// fronts are the two ways to the API. The first process of each takes the requests.
var fronts = map[string]func(*testing.T) []*process{
	"proxy": func(t *testing.T) []*process {
		c := startCluster(t, capped, capped)
		return []*process{c.proxy, c.prefill, c.decode}
	},
	"worker": func(t *testing.T) []*process { return []*process{capped.worker(t)} },
}

// capped has the pool and the heap limit that a worker takes by itself in a control group with that cap.
var capped = setup{}.withFlags("--kv-cache-memory-bytes", "240M").withEnv("GOMEMLIMIT=648000000")

func TestRequestsAtTheLimitsFitTheMemoryCap(t *testing.T) {
	for name, start := range fronts {
		t.Run(name, func(t *testing.T) {
			processes := start(t)
			for _, c := range limitCases() {
				if c.at != nil {
					t.Run(c.name, func(t *testing.T) { sendTogether(t, processes, c) })
				}
			}
			processes[0].awaitMetric(0, "baton_request_memory_bytes")
			awaitClean(processes[min(1, len(processes)-1):]...)
		})
	}
}

func sendTogether(t *testing.T, processes []*process, c limitCase) {
	front, unrelated := processes[0], completion(1, 20, 20).with(streamed)
	want := front.mustPost(unrelated)
	for _, p := range processes {
		if err := os.WriteFile(p.procFile("clear_refs"), []byte("5"), 0); err != nil { // resets the peak
			t.Fatal(err)
		}
	}
	var clients sync.WaitGroup
	statuses := make([]int, together)
	for i := range statuses {
		data := encode(c.at(i))
		clients.Go(func() { statuses[i] = front.send(t, c, data) })
	}
	sending, sent := context.WithCancel(t.Context())
	go func() { clients.Wait(); sent() }()
	others := 0
	for ; others == 0 || sending.Err() == nil; others++ {
		if err := front.post(unrelated).differsFrom(want); err != nil {
			t.Errorf("another stream: %v", err)
			break
		}
	}
	clients.Wait()

	var peaks []int
	for _, p := range processes {
		peak := p.peakBytes()
		peaks = append(peaks, peak/1e6)
		if peak > memoryCap {
			t.Errorf("%s took %d MB", p.Name, peak/1e6)
		}
	}
	slices.Sort(statuses)
	t.Logf("statuses %v, peak MB %v, %d other streams", statuses, peaks, others)
	if !c.failsLate && statuses[0] != http.StatusOK {
		t.Error("none was served")
	}
	for _, status := range statuses {
		if status != http.StatusOK && status != http.StatusTooManyRequests && (status != http.StatusBadRequest || !c.failsLate) {
			t.Errorf("a request got %d", status)
		}
	}
}

func TestRequestsPastTheLimitsAreRefusedCheaply(t *testing.T) {
	const rounds = 5 // the kernel counts CPU time in hundredths of a second
	front := fronts["proxy"](t)[0]
	for _, c := range limitCases() {
		if c.past == nil {
			continue
		}
		data, before := encode(c.past), front.cpuTime(t)
		for range rounds {
			if status := front.send(t, c, data); status != http.StatusBadRequest && status != http.StatusRequestEntityTooLarge {
				t.Errorf("%s: got %d", c.name, status)
			}
		}
		took := (front.cpuTime(t) - before) / rounds
		t.Logf("%s: %v", c.name, took)
		if took >= refusalCPU {
			t.Errorf("%s: a refusal takes %v of CPU", c.name, took)
		}
	}
}

// send returns the status, or 0 if the exchange broke.
func (p *process) send(t *testing.T, c limitCase, data []byte) int {
	ctx, cancel := context.WithTimeout(t.Context(), 10*waitLimit)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+p.HTTP+c.path, bytes.NewReader(data))
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Log(err)
		return 0
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusTooManyRequests {
		if message, _ := io.ReadAll(response.Body); !bytes.Contains(message, []byte(c.refusal)) {
			t.Errorf("%s: the refusal lacks %q: %.300s", c.name, c.refusal, message)
		}
	}
	if c.unread > 0 && response.StatusCode == http.StatusOK {
		time.Sleep(c.unread)
		return response.StatusCode
	}
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		t.Log(err)
		return 0
	}
	return response.StatusCode
}

func (p *process) cpuTime(t *testing.T) (total time.Duration) {
	_, afterName, _ := strings.Cut(readFile(t, p.procFile("stat")), ") ")
	for _, field := range strings.Fields(afterName)[11:13] { // user and system
		ticks, _ := strconv.Atoi(field)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}
