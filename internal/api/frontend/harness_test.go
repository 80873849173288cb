package frontend

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
)

// In the test vocabulary, ids below 256 are bytes.
const (
	tokenAB  = 256
	tokenEOS = 257
	tokenBOS = 258
)

const (
	configFile     = "config.json"
	generationFile = "generation_config.json"
)

// These are the limits that docs/api.md states.
const (
	maxPrompts     = 2048
	maxStopStrings = 128
	maxMembers     = 65536
)

const testTemplate = `{% for m in messages %}{% if m.role == 'villain' %}{{ raise_exception('no ' + m.content) }}{% endif %}` +
	`{{ m.role }}:{{ m.content }};{% endfor %}{% if add_generation_prompt %}>{% endif %}{{ mood }}`

var testLimits = request.Limits{VocabSize: 260, MaxModelLen: 100, PoolTokens: 100}

func testFiles() map[string][]byte {
	vocab := map[string]int{"ab": tokenAB}
	standIn := rune(256) // byte-level BPE spells unprintable bytes with these
	for b := range rune(256) {
		spelling := b
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			spelling = standIn
			standIn++
		}
		vocab[string(spelling)] = int(b)
	}
	vocabJSON, _ := json.Marshal(vocab)
	return map[string][]byte{
		"tokenizer.json": fmt.Appendf(nil, `{"model":{"type":"BPE","vocab":%s,"merges":["a b"]},
			"added_tokens":[{"id":257,"content":"</s>","special":true},{"id":258,"content":"<s>","special":true}],
			"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false,"use_regex":true},"decoder":{"type":"ByteLevel"},
			"post_processor":{"type":"TemplateProcessing",
				"single":[{"SpecialToken":{"id":"<s>","type_id":0}},{"Sequence":{"id":"A","type_id":0}}],
				"special_tokens":{"<s>":{"id":"<s>","ids":[258],"tokens":["<s>"]}}}}`, vocabJSON),
		"tokenizer_config.json": fmt.Appendf(nil, `{"eos_token":"</s>","chat_template":%q}`, testTemplate),
	}
}

func mustLoad(t testing.TB, files map[string][]byte) *modeltext.Text {
	t.Helper()
	text, err := modeltext.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func bytesOf(text string) (tokens []int32) {
	for _, b := range []byte(text) {
		tokens = append(tokens, int32(b))
	}
	return tokens
}

// script is a Generator that gives every request the same output, over and over.
type script struct {
	output []int32
	route  request.Route
	refuse func(*request.Request) error
	// ahead says whether the token at a position has come by the time of the one before.
	ahead func(position int) bool
	// edit may block, change an event or fail in its place.
	edit func(context.Context, *request.Request, *request.Event) error

	mu      sync.Mutex
	streams []*scriptedStream
}

type scriptedStream struct {
	*script
	ctx      context.Context
	req      *request.Request
	position int
	closed   []request.FinishReason
}

func says(text string) *script { return &script{output: append(bytesOf(text), tokenEOS)} }

func (g *script) Generate(ctx context.Context, req *request.Request) (request.Stream, error) {
	if g.refuse != nil {
		if err := g.refuse(req); err != nil {
			return nil, err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	stream := &scriptedStream{script: g, ctx: ctx, req: req}
	g.streams = append(g.streams, stream)
	return stream, nil
}

func (s *scriptedStream) Route() request.Route { return s.route }

func (s *scriptedStream) Next() (request.Event, error) {
	event := request.Event{Position: s.position, Token: s.output[s.position%len(s.output)], Logprob: -2}
	if s.position == 0 {
		event.CachedTokens = 1 + s.req.Choice
		for i := 1; i < len(s.req.Prompt) && s.req.PromptLogprobs != nil; i++ {
			top := slices.Repeat([]request.TokenLogprob{{Token: 'x', Logprob: -1}}, *s.req.PromptLogprobs)
			event.Prompt = append(event.Prompt, request.PromptLogprob{Logprob: -3, Rank: 7, Top: top})
		}
	}
	for i := range s.req.Sampling.TopLogprobs {
		event.Top = append(event.Top, request.TokenLogprob{Token: 'x' + int32(i), Logprob: -1})
	}
	if s.position++; slices.Contains(s.req.StopTokens, event.Token) {
		event.Finish = request.FinishStop
	} else if s.position == s.req.MaxTokens {
		event.Finish = request.FinishLength
	}
	if s.edit != nil {
		if err := s.edit(s.ctx, s.req, &event); err != nil {
			return request.Event{}, err
		}
	}
	return event, s.ctx.Err()
}

func (s *scriptedStream) HasNext() bool { return s.ahead != nil && s.ahead(s.position) }

func (s *scriptedStream) Close(reason request.FinishReason) { s.closed = append(s.closed, reason) }

// front is the API over a script, behind a real HTTP server.
type front struct {
	t     *testing.T
	gen   *script
	model *generate.Model
	url   string
	link  *http.Transport
	log   bytes.Buffer
	// served gets a value as each handler returns; after that, gen and log may be read.
	served chan struct{}
}

func newFront(t *testing.T, gen *script, changes ...func(*server)) *front {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return frontOn(t, listener, &http.Transport{DialContext: new(net.Dialer).DialContext}, gen, changes...)
}

// frontOn serves on listener, which link reaches.
func frontOn(t *testing.T, listener net.Listener, link *http.Transport, gen *script, changes ...func(*server)) *front {
	f := &front{t: t, gen: gen, link: link, served: make(chan struct{}, 100)}
	f.model = &generate.Model{Names: []string{"tiny", "alias"}, Root: "org/tiny", Limits: testLimits, Text: mustLoad(t, testFiles()), Generator: gen}
	s := &server{timeouts: exchange.DefaultTimeouts, Config: Config{
		Models: func() []*generate.Model { return []*generate.Model{f.model} },
		Memory: membudget.New(membudget.Default),
		Log:    slog.New(slog.NewJSONHandler(&f.log, nil)),
	}}
	for _, change := range changes {
		change(s)
	}
	mux := http.NewServeMux()
	s.register(mux)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, r)
		f.served <- struct{}{}
	})}}
	server.Start()
	f.url = server.URL
	t.Cleanup(func() {
		server.Close()
		equal(t, "bytes that are still claimed", s.Memory.Used(), 0)
		for _, stream := range gen.streams {
			if len(stream.closed) != 1 {
				t.Errorf("stream %s was closed %d times", stream.req.Name, len(stream.closed))
			}
		}
	})
	return f
}

func (f *front) wait() {
	f.t.Helper()
	select {
	case <-f.served:
	case <-time.After(10 * time.Second):
		f.t.Fatal("the handler did not return")
	}
}

func (f *front) lastRequest() *request.Request { return f.gen.streams[len(f.gen.streams)-1].req }

func (f *front) prompt() string { return f.model.Text.Tokenizer.Decode(f.lastRequest().Prompt, false) }

func (f *front) closings() (reasons []request.FinishReason) {
	for _, stream := range f.gen.streams {
		reasons = append(reasons, stream.closed...)
	}
	return reasons
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

const (
	completionsPath = "/v1/completions"
	chatPath        = "/v1/chat/completions"
	responsesPath   = "/v1/responses"
	messagesPath    = "/v1/messages"
	hello           = `"messages":[{"role":"user","content":"hi"}]`
)

// post sends body with no content type. headers alternate names and values.
func (f *front) post(path, body string, headers ...string) answer {
	f.t.Helper()
	return f.do(http.MethodPost, path, strings.NewReader(body), headers...)
}

func (f *front) do(method, path string, body io.Reader, headers ...string) answer {
	f.t.Helper()
	req, err := http.NewRequestWithContext(f.t.Context(), method, f.url+path, body)
	if err != nil {
		f.t.Fatal(err)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := (&http.Client{Transport: f.link}).Do(req)
	if err != nil {
		f.t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		f.t.Fatal(err)
	}
	f.wait()
	return answer{f.t, resp.StatusCode, resp.Header, string(data)}
}

// value returns the decoded reply, or for a stream the array of its chunks.
func (a answer) value() any {
	a.t.Helper()
	if !strings.HasPrefix(a.header.Get("Content-Type"), "text/event-stream") {
		return decode(a.t, a.body)
	}
	if strings.HasPrefix(a.body, "event: ") {
		return a.namedEvents()
	}
	events, done := strings.CutSuffix(a.body, "\n\ndata: [DONE]\n\n")
	if !done {
		a.t.Fatalf("the stream does not end with [DONE]: %s", a.body)
	}
	var chunks []any
	for event := range strings.SplitSeq(strings.TrimPrefix(events, "data: "), "\n\ndata: ") {
		chunks = append(chunks, decode(a.t, event))
	}
	return chunks
}

func (a answer) namedEvents() (events []any) {
	a.t.Helper()
	for event := range strings.SplitSeq(strings.TrimSuffix(a.body, "\n\n"), "\n\n") {
		name, data, _ := strings.Cut(event, "\ndata: ")
		value := decode(a.t, data)
		equal(a.t, "an event's name", name, fmt.Sprint("event: ", pick(value, "type")))
		events = append(events, value)
	}
	return events
}

// expect compares the part of the reply that path selects with the JSON in want.
func (a answer) expect(path, want string) {
	a.t.Helper()
	equal(a.t, path+" of "+a.body, pick(a.value(), path), decode(a.t, want))
}

// refused checks for an OpenAI-shaped error that names param and mentions phrase.
func (a answer) refused(status int, param, phrase string) {
	a.t.Helper()
	var reply struct{ Error *exchange.Error }
	if err := json.Unmarshal([]byte(a.body), &reply); err != nil || reply.Error == nil {
		a.t.Fatalf("want a %d for %q, got %d: %.300s", status, param, a.status, a.body)
	}
	gotParam := ""
	if reply.Error.Param != nil {
		gotParam = *reply.Error.Param
	}
	if a.status != status || reply.Error.Code != status || gotParam != param || !strings.Contains(reply.Error.Message, phrase) {
		a.t.Errorf("want a %d for %q that says %q, got %d: %.300s", status, param, phrase, a.status, a.body)
	}
	if a.header.Get(exchange.IDHeader) == "" {
		a.t.Errorf("the error has no %s", exchange.IDHeader)
	}
}

// pick follows a path such as "choices.0.text"; a * maps the rest over an array.
func pick(value any, path string) any {
	if path == "" {
		return value
	}
	step, rest, _ := strings.Cut(path, ".")
	switch value := value.(type) {
	case map[string]any:
		return pick(value[step], rest)
	case []any:
		all := []any{}
		for i, item := range value {
			if step == fmt.Sprint(i) {
				return pick(item, rest)
			}
			all = append(all, pick(item, rest))
		}
		if step == "*" {
			return all
		}
	}
	return nil
}

func decode(t testing.TB, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
