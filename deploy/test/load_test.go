//go:build deploy

package test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/api/sse"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// For between one and two of endpointLag, clients are still sent to a pod that has left the Service.
const endpointLag = 2500 * time.Millisecond

// load is clients that stream through the Service. Each repeats one greedy
// request, and the test fails if any answer is not the same as its first.
type load struct {
	apiKey    string
	endpoints atomic.Pointer[[]string]
	answered  atomic.Int64
}

func startLoad(t *testing.T, api *controlPlane, apiKey string) *load {
	l := &load{apiKey: apiKey}
	eventually(t, func() error { return l.followEndpoints(t.Context(), api) })
	var clients sync.WaitGroup
	t.Cleanup(clients.Wait)
	clients.Go(func() {
		for t.Context().Err() == nil {
			_ = l.followEndpoints(t.Context(), api) // on an error the last ones stand
		}
	})
	for i := range 4 {
		clients.Go(func() { l.repeat(t, strings.Repeat("The runner takes the baton. ", 5+3*i)) })
	}
	return l
}

// followEndpoints reads the Service's endpoints, and puts them to use late.
func (l *load) followEndpoints(ctx context.Context, api *controlPlane) error {
	var list struct {
		Items []struct {
			Ports     []struct{ Port int }
			Endpoints []struct {
				Addresses  []string
				Conditions struct{ Ready bool }
			}
		}
	}
	const path = "/apis/discovery.k8s.io/v1/namespaces/baton/endpointslices?labelSelector=kubernetes.io/service-name%3Dbaton"
	err := api.call(http.MethodGet, path, nil, &list)
	pause(ctx, endpointLag)
	if err != nil {
		return err
	}
	var ready []string
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if endpoint.Conditions.Ready {
				ready = append(ready, fmt.Sprintf("%s:%d", endpoint.Addresses[0], slice.Ports[0].Port))
			}
		}
	}
	l.endpoints.Store(&ready)
	if ready == nil {
		return fmt.Errorf("the Service has no endpoint")
	}
	return nil
}

func (l *load) repeat(t *testing.T, prompt string) {
	first := ""
	for turn := 0; pause(t.Context(), 250*time.Millisecond); turn++ {
		text, err := l.complete(t.Context(), turn, prompt)
		if turn == 0 {
			first = text
		}
		if t.Context().Err() == nil && (err != nil || text == "" || text != first) {
			t.Errorf("a request got %q and the error %v; want %q", text, err, first)
			return
		}
		l.answered.Add(1)
	}
}

func (l *load) complete(ctx context.Context, turn int, prompt string) (text string, err error) {
	endpoints := *l.endpoints.Load()
	if len(endpoints) == 0 {
		return "", fmt.Errorf("the Service has no endpoint")
	}
	// The salt keeps the prompt out of every cache, so that its KV must move.
	body, _ := json.Marshal(object{"prompt": prompt, "cache_salt": rand.Text(), "max_tokens": 64, "ignore_eos": true, "temperature": 0, "stream": true})
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	reply, err := clusterapi.NewClient("http://"+endpoints[turn%len(endpoints)], l.apiKey).Do(ctx, http.MethodPost, "/v1/completions", strings.NewReader(string(body)))
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	err = sse.Each(reply.Body, func(data []byte) error {
		var chunk struct{ Choices []struct{ Text string } }
		if json.Unmarshal(data, &chunk) != nil || len(chunk.Choices) != 1 {
			return fmt.Errorf("the stream has %s", data)
		}
		text += chunk.Choices[0].Text
		return nil
	})
	return text, err
}

func (l *load) awaitMore(t *testing.T, count int64) {
	t.Helper()
	want := l.answered.Load() + count
	eventually(t, func() error {
		if got := l.answered.Load(); got < want {
			return fmt.Errorf("%d requests are answered, want %d", got, want)
		}
		return nil
	})
}
