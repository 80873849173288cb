package proxy_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy"
)

// chatPrompt is the length of a chat's prompt, which tells the templates apart.
func (f front) chatPrompt() int {
	f.t.Helper()
	reply, err := f.Do(f.t.Context(), http.MethodPost, "/tokenize", strings.NewReader(`{"messages":[{"role":"user","content":"Hi"}]}`))
	if err != nil {
		f.t.Fatal(err)
	}
	defer reply.Body.Close()
	var answer struct{ Count int }
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		f.t.Fatal(err)
	}
	return answer.Count
}

func withTemplate(t *testing.T, preamble string) *scripted {
	w := startWorker(t, "undivided", healthy)
	w.template = preamble + "{{ messages[0].content }}"
	return w
}

// startInOrder has each worker join before the next is named.
func startInOrder(t *testing.T, workers ...*scripted) front {
	lists := make(chan []string)
	f := startProxy(t, proxy.Config{Discover: func(ctx context.Context, update func([]string)) error {
		for list := range lists {
			update(list)
		}
		<-ctx.Done()
		return nil
	}})
	defer close(lists)
	var list []string
	for _, w := range workers {
		list = append(list, w.address)
		lists <- list
		f.await(float64(len(list)), "baton_proxy_workers")
	}
	return f
}

func TestTheTemplateInUseIsThatOfMostWorkersWhoeverCameFirst(t *testing.T) {
	t.Parallel()
	const preamble = "Answer in one word. "
	old, fresh, another := withTemplate(t, ""), withTemplate(t, preamble), withTemplate(t, preamble)
	if one, other := startInOrder(t, old, fresh).chatPrompt(), startInOrder(t, fresh, old).chatPrompt(); one != other {
		t.Errorf("the prompt has %d tokens or %d, by which worker joins first", one, other)
	}
	f := startInOrder(t, old, fresh, another)
	if got, want := f.chatPrompt(), startInOrder(t, fresh).chatPrompt(); got != want || want == startInOrder(t, old).chatPrompt() {
		t.Errorf("the prompt has %d tokens, and the new template gives %d", got, want)
	}
	var cluster clusterapi.Cluster
	f.expect(f.Call(t.Context(), clusterapi.ClusterPath, nil, &cluster), "")
	if outvoted, chosen := cluster.Workers[0], cluster.Workers[1]; outvoted.TemplateInUse != chosen.Template || outvoted.Template == chosen.Template {
		t.Errorf("the status has %+v and %+v", outvoted, chosen)
	}
}

func TestRequestsWaitForAFleetThatWasRunningBeforeTheProxy(t *testing.T) {
	t.Parallel()
	small, large := startWorker(t, "undivided", healthy), startWorker(t, "undivided", healthy)
	small.poolTokens, small.uptimeSeconds, large.described = 64, 3600, make(chan struct{})
	f := startProxy(t, proxy.Config{Workers: []string{large.address}}, small)
	_, err := f.Do(t.Context(), http.MethodGet, "/ready", nil) //nolint:bodyclose // an error has none
	f.expect(err, "still joining")
	answered := make(chan error)
	go func() { answered <- f.ask(1, 100) }()
	close(large.described)
	f.expect(<-answered, "")
}

func TestALongRequestFindsTheWeightsThatHaveRoomForIt(t *testing.T) {
	t.Parallel()
	for _, template := range []string{"", "{{ messages[0].content }}"} {
		small, large := startWorker(t, "undivided", healthy), startWorker(t, "undivided", healthy)
		small.poolTokens, small.model.fingerprint, small.template = 64, "other", template
		f := startProxy(t, proxy.Config{}, small, large)
		for range 20 {
			f.expect(f.ask(1, 100), "")
			f.expect(f.ask(1, 1000), "maximum context length is 1000")
		}
	}
}

func TestHowFarAChatWithNoMaxTokensMayRun(t *testing.T) {
	t.Parallel()
	asked := make(chan int, 1)
	withPool := func(tokens uint64) *scripted {
		w := startWorker(t, "undivided", func(_ context.Context, _ *scripted, start *pb.Start, position int) error {
			if position == 0 {
				asked <- len(start.GetPrompt()) + int(start.GetMaxTokens())
			}
			return nil
		})
		w.poolTokens, w.template = tokens, "{{ messages[0].content }}"
		return w
	}
	expectContext := func(f front, want int) {
		t.Helper()
		reply, err := f.Do(t.Context(), http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"messages":[{"role":"user","content":"Hi"}]}`))
		if err != nil {
			t.Fatal(err)
		}
		reply.Body.Close()
		if got := <-asked; got != want {
			t.Errorf("the chat may run to %d tokens, want %d", got, want)
		}
	}
	expectContext(startProxy(t, proxy.Config{}, withPool(64), withPool(800)), 800)
	expectContext(startProxy(t, proxy.Config{}, withPool(784), withPool(800)), 784) // so that either can take it

	// A worker that crashes is restarted with less room.
	crashes, successor := withPool(800), withPool(200)
	successor.described = make(chan struct{})
	f := startProxy(t, proxy.Config{Workers: []string{successor.address}}, crashes)
	crashes.server.Stop()
	f.await(1, "baton_proxy_worker_departures_total")
	close(successor.described)
	f.await(1, "baton_proxy_workers")
	expectContext(f, 200)
}
