//go:build upgrade

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

// released starts processes of the last release, which `make upgrade-check` builds.
func released(t *testing.T) setup {
	binary := os.Getenv("BATON_RELEASE_BINARY")
	if binary == "" {
		t.Fatal("BATON_RELEASE_BINARY is not set; run make upgrade-check")
	}
	return setup{binary: binary}
}

const requestsPerStage = 10

// steadyLoad is clients behind a load balancer. Each answer must be that of one worker of the release.
type steadyLoad struct {
	t      *testing.T
	target atomic.Pointer[process]
	// answered counts each client's requests.
	answered [6]atomic.Int64
	stop     func()
}

func startLoad(t *testing.T, reference, proxy *process) *steadyLoad {
	var requests []body
	var answers []reply
	for seed := range uint64(24) {
		request := completion(seed, 20+17*int(seed), 48).with(body{"logprobs": 2, "stream": seed%3 > 0, "seed": seed, "temperature": seed % 2})
		requests, answers = append(requests, request), append(answers, reference.mustPost(request))
	}
	l := &steadyLoad{t: t}
	l.target.Store(proxy)
	running, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	l.stop = func() { stop(); clients.Wait() }
	t.Cleanup(l.stop)
	for client := range l.answered {
		clients.Go(func() {
			for i := client; running.Err() == nil && !t.Failed(); i++ {
				// A salt keeps the prefix cache from standing in for the transfer.
				request := requests[i%len(requests)].with(body{"cache_salt": fmt.Sprint(client, "-", i)})
				if err := l.target.Load().post(request).differsFrom(answers[i%len(requests)]); err != nil {
					t.Errorf("request %d of client %d: %v", i, client, err)
				}
				l.answered[client].Add(1)
			}
		})
	}
	return l
}

// advance waits until each client has sent and finished several more requests.
func (l *steadyLoad) advance() {
	var wanted [len(l.answered)]int64
	for client := range wanted {
		wanted[client] = l.answered[client].Load() + requestsPerStage
	}
	for client, want := range wanted {
		eventually(l.t, func() error {
			if l.t.Failed() {
				l.t.FailNow()
			}
			if l.answered[client].Load() < want {
				return fmt.Errorf("client %d gets no answers", client)
			}
			return nil
		})
	}
}

// expectHandOffs advances, and fails unless decode imports KV meanwhile and nothing falls back.
// The count has slack for the requests that are under way at either end.
func (l *steadyLoad) expectHandOffs(decode *process) {
	imported := func() float64 { return decode.metric("baton_kv_transfers_total", `outcome="ok"`) }
	fallbacks := func() float64 { return l.target.Load().metric("baton_proxy_fallbacks_total") }
	l.advance() // past the requests that a replaced process had begun
	importedBefore, fallbacksBefore := imported(), fallbacks()
	l.advance()
	if got := imported() - importedBefore; got < float64(requestsPerStage*len(l.answered)/2) || fallbacks() > fallbacksBefore {
		l.t.Errorf("%s imported the KV of %v requests, and %v fell back", decode.Name, got, fallbacks()-fallbacksBefore)
	}
}

// This follows docs/rollouts.md. The two orders pair each version's prefill with the other's decode.
func TestUpgradingALoadedClusterFromTheRelease(t *testing.T) {
	for name, c := range map[string]struct {
		key   trust.Key
		order []string
	}{
		"prefill first":                    {order: []string{"prefill", "decode"}},
		"decode first":                     {order: []string{"decode", "prefill"}},
		"prefill first with a cluster key": {trust.NewKey(), []string{"prefill", "decode"}},
		"decode first with a cluster key":  {trust.NewKey(), []string{"decode", "prefill"}},
	} {
		t.Run(name, func(t *testing.T) {
			old, current := released(t), setup{}
			if !c.key.IsZero() { // and over TCP, so that the encrypted transport is met too
				old, current = old.withClusterKey(c.key).withFlags("--connector", "zmq"), current.withClusterKey(c.key).withFlags("--connector", "zmq")
			}
			before := startCluster(t, old, old)
			load := startLoad(t, released(t).worker(t), before.proxy)
			load.expectHandOffs(before.decode)

			var addresses []string
			for _, w := range before.proxy.awaitWorkers(before.prefill, before.decode) {
				addresses = append(addresses, w.GRPCAddress)
			}
			proxy := current.proxy(t, "--workers", strings.Join(addresses, ","))
			proxy.awaitWorkers(before.prefill, before.decode)
			load.target.Store(proxy)
			load.advance()
			before.proxy.terminate()
			<-before.proxy.Exited()
			load.expectHandOffs(before.decode)

			workers := map[string]*process{"prefill": before.prefill, "decode": before.decode}
			for _, role := range c.order {
				next := current.join(proxy, role)
				proxy.awaitWorkers(workers["prefill"], workers["decode"], next)
				load.advance()
				workers[role].terminate()
				<-workers[role].Exited()
				workers[role] = next
				load.expectHandOffs(workers["decode"])
			}
			load.stop()
			awaitClean(workers["prefill"], workers["decode"])
			t.Logf("the new proxy served %v requests, with %v retries and %v fallbacks",
				proxy.metric("baton_proxy_requests_total"), proxy.metric("baton_proxy_retries_total"), proxy.metric("baton_proxy_fallbacks_total"))
		})
	}
}

func TestAStreamMovesFromAWorkerOfTheRelease(t *testing.T) {
	t.Parallel()
	old, proxy := released(t).holdable(), setup{}.proxy(t)
	prefill, decode := old.join(proxy, "prefill"), old.join(proxy, "decode")
	proxy.awaitWorkers(prefill, decode)
	request := completion(1, 40, 2*heldLength).with(streamed)
	want := old.worker(t).mustPost(request)

	decode.hold()
	stream := proxy.open(t.Context(), request)
	for range heldLength / 2 {
		stream.next()
	}
	next := setup{}.join(proxy, "decode")
	proxy.awaitWorkers(prefill, decode, next)
	decode.terminate()
	if err := stream.finish().differsFrom(want); err != nil {
		t.Error(err)
	}
	next.awaitTransfers(1, "ok")
}

var (
	flagInHelp    = regexp.MustCompile(`(?m)^  +(?:(-\w), )?(--[\w-]+)`)
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	labelName     = regexp.MustCompile(`(\w+)="`)
)

func TestTheCommandsAndFlagsOfTheReleaseRemain(t *testing.T) {
	t.Parallel()
	old, checked := released(t), 0
	for _, command := range commandInHelp.FindAllStringSubmatch(old.mustRun(t, "--help"), -1) {
		var kept []string
		for _, flag := range flagInHelp.FindAllStringSubmatch(setup{}.mustRun(t, command[1], "--help"), -1) {
			kept = append(kept, flag[2], flag[1]+flag[2])
		}
		for _, flag := range flagInHelp.FindAllStringSubmatch(old.mustRun(t, command[1], "--help"), -1) {
			checked++
			if !slices.Contains(kept, flag[1]+flag[2]) {
				t.Errorf("baton %s has lost %s", command[1], strings.TrimSpace(flag[0]))
			}
		}
	}
	if checked < 200 {
		t.Errorf("only %d flags were found in the release's help", checked)
	}
}

// seriesShapes returns each series of p as its name, and as its name with each label's name.
func seriesShapes(p *process) map[string]bool {
	series, err := p.api().Metrics(p.t.Context())
	if err != nil {
		p.t.Fatal(err)
	}
	shapes := map[string]bool{}
	for key := range series {
		name, labels, _ := strings.Cut(key, "{")
		shapes[name] = true
		for _, label := range labelName.FindAllStringSubmatch(labels, -1) {
			shapes[name+"{"+label[1]+"}"] = true
		}
	}
	return shapes
}

func TestTheRoutesAndMetricsOfTheReleaseRemain(t *testing.T) {
	t.Parallel()
	clusters := []cluster{startCluster(t, released(t), released(t)), startCluster(t, setup{}, setup{})}
	for _, c := range clusters {
		c.proxy.mustPost(completion(1, 40, 8))
		awaitClean(c.prefill, c.decode)
	}
	old, current := clusters[0], clusters[1]
	for was, is := range map[*process]*process{old.proxy: current.proxy, old.prefill: current.prefill, old.decode: current.decode} {
		kept := seriesShapes(is)
		for _, shape := range slices.Sorted(maps.Keys(seriesShapes(was))) {
			if !kept[shape] {
				t.Errorf("%s has lost the series %s", is.Name, shape)
			}
		}
		for _, path := range strings.Fields("/ /health /ready /version /v1/models /tokenizer_info /cluster /cluster/recent /admin/requests /query") {
			status, before := was.get(path)
			if status != http.StatusOK {
				if was == old.proxy && path != "/query" {
					t.Errorf("GET %s of the release's proxy gives %d", path, status)
				}
				continue // a worker has only some of these
			}
			if status, after := is.get(path); status != http.StatusOK {
				t.Errorf("GET %s of %s gives %d", path, is.Name, status)
			} else if strings.HasPrefix(before, "{") {
				expectKeysKept(t, "GET "+path, parseJSON(t, before), parseJSON(t, after))
			}
		}
		for path, text := range map[string]string{
			"/v1/completions":      `{"prompt":"a","max_tokens":2,"logprobs":1,"temperature":0}`,
			"/v1/chat/completions": `{"messages":[{"role":"user","content":"a"}],"max_tokens":2}`,
			"/tokenize":            `{"prompt":"a"}`,
			"/detokenize":          `{"tokens":[5]}`,
		} {
			before, after := was.postRaw(path, text), is.postRaw(path, text)
			if before.status != http.StatusOK || after.status != http.StatusOK {
				t.Fatalf("POST %s of %s gave %d and gives %d", path, is.Name, before.status, after.status)
			}
			expectKeysKept(t, "POST "+path, before.chunks[0], after.chunks[0])
		}
	}
}
