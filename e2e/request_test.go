package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/api/sse"
)

// body is a JSON object.
type body map[string]any

func (b body) with(more body) body {
	merged := maps.Clone(b)
	maps.Copy(merged, more)
	return merged
}

func encode(request body) []byte {
	data, _ := json.Marshal(request)
	return data
}

// reply is a whole response. A plain one has one chunk.
type reply struct {
	status int
	header http.Header
	chunks []body
	// broken says why the response could not be had, or did not end properly.
	broken error
}

// call is a response that is being read.
type call struct {
	reply
	plain  io.Reader
	events *sse.Reader
	hangUp func()
}

// open sends a completion, or a chat if it has messages, and waits for the status.
func (p *process) open(ctx context.Context, request body, headers ...string) *call {
	path := "/v1/completions"
	if request["messages"] != nil {
		path = "/v1/chat/completions"
	}
	return p.do(ctx, http.MethodPost, path, encode(request), headers...)
}

// postRaw sends any bytes to any path.
func (p *process) postRaw(path, text string, headers ...string) reply {
	return p.do(p.t.Context(), http.MethodPost, path, []byte(text), headers...).finish()
}

func (p *process) do(ctx context.Context, method, path string, text []byte, headers ...string) *call {
	ctx, cancel := context.WithTimeout(ctx, max(waitLimit, p.setup.slowLimit))
	req, _ := http.NewRequestWithContext(ctx, method, "http://"+p.HTTP+path, bytes.NewReader(text))
	req.Close = true
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(req) //nolint:bodyclose // hangUp closes it
	if err != nil {
		return &call{reply: reply{broken: err}, hangUp: cancel}
	}
	return &call{
		reply: reply{status: response.StatusCode, header: response.Header}, plain: response.Body, events: sse.NewReader(response.Body),
		hangUp: func() { cancel(); response.Body.Close() },
	}
}

// next reads one chunk and reports whether more may follow.
func (c *call) next() bool {
	if c.broken != nil {
		return false
	}
	streamed := strings.HasPrefix(c.header.Get("Content-Type"), "text/event-stream")
	var data []byte
	var err error
	if streamed {
		data, err = c.events.Next()
	} else {
		data, err = io.ReadAll(c.plain)
	}
	if err != nil {
		if !errors.Is(err, io.EOF) {
			c.broken = err
		}
		return false
	}
	var chunk body
	c.broken = json.Unmarshal(data, &chunk)
	c.chunks = append(c.chunks, chunk)
	return streamed
}

func (c *call) finish() reply {
	defer c.hangUp()
	for more := true; more; {
		more = c.next()
	}
	return c.reply
}

func (p *process) post(request body, headers ...string) reply {
	return p.open(p.t.Context(), request, headers...).finish()
}

// postInBackground sends a request, and returns the function that waits for its reply.
func (p *process) postInBackground(request body, headers ...string) func() reply {
	answered := make(chan reply, 1)
	go func() { answered <- p.post(request, headers...) }()
	return func() reply { return <-answered }
}

// get returns the response to a GET with no key.
func (p *process) get(path string, headers ...string) (status int, text string) {
	p.t.Helper()
	got := p.do(p.t.Context(), http.MethodGet, path, nil, headers...)
	defer got.hangUp()
	if got.broken != nil {
		p.t.Fatal(got.broken)
	}
	content, err := io.ReadAll(got.plain)
	if err != nil {
		p.t.Fatal(err)
	}
	return got.status, string(content)
}

func (p *process) expectStatus(path string, want int) {
	p.t.Helper()
	if status, _ := p.get(path); status != want {
		p.t.Errorf("%s: %s answered %d, want %d", p.Name, path, status, want)
	}
}

// mustPost fails the test unless the request is answered in full.
func (p *process) mustPost(request body, headers ...string) reply {
	p.t.Helper()
	got := p.post(request, headers...)
	if err := got.failure(); err != nil {
		p.t.Fatal(err)
	}
	return got
}

// field finds a value by its keys in the last chunk.
func (r reply) field(keys ...string) any {
	if len(r.chunks) == 0 {
		return nil
	}
	var value any = map[string]any(r.chunks[len(r.chunks)-1])
	for _, key := range keys {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

func (r reply) failure() error {
	if r.broken == nil && (r.status != http.StatusOK || r.field("error") != nil) {
		return fmt.Errorf("status %d: %v", r.status, r.field("error"))
	}
	return r.broken
}

// refuses says what is wrong unless the reply is an OpenAI-shaped error with
// this status whose message has words.
func (r reply) refuses(status int, words string) error {
	message, _ := r.field("error", "message").(string)
	if r.broken == nil && (r.status != status || !strings.Contains(message, words)) {
		return fmt.Errorf("got status %d and the error %v; want %d and %q", r.status, r.field("error"), status, words)
	}
	return r.broken
}

// answer is all that must not depend on how a request was served. Logprobs are
// printed with enough digits to tell any two float32 values apart.
type answer struct {
	Choices                        map[float64][]any
	PromptTokens, CompletionTokens any
}

func (r reply) answer() answer {
	a := answer{map[float64][]any{}, r.field("usage", "prompt_tokens"), r.field("usage", "completion_tokens")}
	for _, chunk := range r.chunks {
		choices, _ := chunk["choices"].([]any)
		for _, choice := range choices {
			index := choice.(map[string]any)["index"].(float64)
			a.Choices[index] = append(a.Choices[index], choice)
		}
	}
	return a
}

// firstChoice is the first chunk's part of the choice with index 0.
func (r reply) firstChoice() map[string]any { return r.answer().Choices[0][0].(map[string]any) }

// logprobs returns one of the lists in a completion's logprobs.
func (r reply) logprobs(list string) []any {
	return r.firstChoice()["logprobs"].(map[string]any)[list].([]any)
}

// handoff is what a router copies from prefill's reply into the decode leg.
func (r reply) handoff() body { return body{"kv_transfer_params": r.field("kv_transfer_params")} }

// differsFrom says how the reply falls short of the reference's, if it does.
func (r reply) differsFrom(reference reply) error {
	if err := r.failure(); err != nil {
		return err
	}
	if diff := cmp.Diff(reference.answer(), r.answer()); diff != "" {
		return fmt.Errorf("the answer differs from the reference (-want +got):\n%.1500s", diff)
	}
	return nil
}

func expectAnswer(p *process, reference reply, request body, headers ...string) reply {
	p.t.Helper()
	got := p.post(request, headers...)
	if err := got.differsFrom(reference); err != nil {
		p.t.Error(err)
	}
	return got
}

// tokens returns a prompt that no other seed gives.
func tokens(seed uint64, count int) []int {
	random, ids := rand.New(rand.NewPCG(seed, 0)), make([]int, count)
	for i := range ids {
		ids[i] = 3 + random.IntN(1000)
	}
	return ids
}

// completion is a greedy request whose logprobs depend on every bit of its KV.
func completion(seed uint64, promptTokens, maxTokens int) body {
	return body{"prompt": tokens(seed, promptTokens), "max_tokens": maxTokens, "temperature": 0, "logprobs": 2, "ignore_eos": true}
}

var streamed = body{"stream": true, "stream_options": body{"include_usage": true}}

// chatOf is a chat of one message.
func chatOf(role string, content any) body {
	return body{"messages": []body{{"role": role, "content": content}}}
}

var hello = chatOf("user", "Hello!").with(body{"max_tokens": 5, "ignore_eos": true})
