package loadgen

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/testkit/testnet"
)

// call is one request to a scripted server.
type call struct {
	http.ResponseWriter
	ctx  context.Context
	body struct {
		Prompt    string
		Messages  []message
		MaxTokens int  `json:"max_tokens"`
		IgnoreEOS bool `json:"ignore_eos"`
	}
}

const (
	token     = `{"choices":[{"text":" a"}]}`
	lastToken = `{"choices":[{"text":" z","finish_reason":"length"}]}`
	done      = "[DONE]"
)

// send writes events after a delay in milliseconds.
func (c *call) send(after time.Duration, events ...string) {
	time.Sleep(after * time.Millisecond)
	for _, event := range events {
		fmt.Fprintf(c, "data: %s\r\n\r\n", event)
	}
	c.ResponseWriter.(http.Flusher).Flush()
}

// steady answers after 200 ms, and then with a token every 20 ms.
func steady(c *call) {
	c.send(200, token)
	for range c.body.MaxTokens - 2 {
		c.send(20, token)
	}
	c.send(20, lastToken, fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`,
		len(strings.Fields(c.body.Prompt)), c.body.MaxTokens), done)
}

// scripted connects to a server that answers by script. It must run inside synctest.Test.
func scripted(t *testing.T, cfg Config, script func(*call)) *Server {
	t.Helper()
	routes, listener := http.NewServeMux(), testnet.ListenInMemory()
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data":[{"id":"m"}]}`) })
	routes.HandleFunc("POST /v1/", func(w http.ResponseWriter, r *http.Request) {
		c := &call{ResponseWriter: w, ctx: r.Context()}
		if err := json.NewDecoder(r.Body).Decode(&c.body); err != nil {
			t.Error(err)
		}
		script(c)
	})
	server := &http.Server{Handler: routes}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	cfg.BaseURL = "http://scripted/v1/"
	cfg.Transport = &http.Transport{DialContext: listener.Dial}
	s, err := Connect(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// madeUp is count conversations that ask for 6 tokens after 10.
func madeUp(t *testing.T, count, turns int) workload.Workload {
	t.Helper()
	w, err := workload.Spec{Count: count, Turns: turns, Lengths: workload.Lengths{Input: 10, Output: 6}}.Build()
	if err != nil {
		t.Fatal(err)
	}
	return w
}
