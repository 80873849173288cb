package frontend

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/testkit/testnet"
)

func TestIDs(t *testing.T) {
	f := newFront(t, says(""))
	const odd = `a"b\c <d>`
	for _, c := range []struct{ header, body, want string }{
		{odd, "ignored", odd},
		{"", "from-body", "from-body"},
		{strings.Repeat("x", 256), "", strings.Repeat("x", 256)},
	} {
		a := f.post(chatPath, fmt.Sprintf(`{%s,"stream":true,"request_id":%q}`, hello, c.body), exchange.IDHeader, c.header)
		a.expect("0.id", strconv.Quote("chatcmpl-"+c.want))
		equal(t, "header and request", []string{a.header.Get(exchange.IDHeader), f.lastRequest().ID.String()}, []string{c.want, c.want})
	}

	a := f.post(completionsPath, `{"prompt":"x","request_id":""}`)
	a.expect("id", strconv.Quote("cmpl-"+a.header.Get(exchange.IDHeader)))
	equal(t, "a made-up id", uuid.Validate(a.header.Get(exchange.IDHeader)), nil)

	for _, bad := range []string{strings.Repeat("x", 257), "é", "a\tb"} {
		for param, a := range map[string]answer{
			exchange.IDHeader: f.post(completionsPath, `{"prompt":"x"}`, exchange.IDHeader, bad),
			"request_id":      f.post(completionsPath, fmt.Sprintf(`{"prompt":"x","request_id":%q}`, bad)),
		} {
			a.refused(400, param, "256")
			equal(t, "the id sent in place of a bad one", uuid.Validate(a.header.Get(exchange.IDHeader)), nil)
		}
	}
}

func TestRefusalIsLoggedWithoutItsText(t *testing.T) {
	f := newFront(t, says(""))
	a := f.post(chatPath, `{"request_id":"r\"1","messages":[{"role":"villain","content":"secret"}]}`)
	a.refused(400, "messages", "no secret")
	equal(t, "header", a.header.Get(exchange.IDHeader), `r"1`)
	line := decode(t, f.log.String()).(map[string]any)
	delete(line, "time")
	equal(t, "log", line, map[string]any{"level": "INFO", "msg": "request refused", "id": `r"1`, "status": 400.0, "param": "messages",
		"method": "POST", "path": chatPath, "cause": "messages could not be rendered by the model's chat template: ..."})
}

func TestRouting(t *testing.T) {
	var models []*generate.Model
	f := newFront(t, says(""), func(s *server) { s.Models = func() []*generate.Model { return models } })
	f.post("/v2/nothing", `{}`).refused(404, "", "/v2/nothing")
	a := f.do(http.MethodGet, completionsPath, nil)
	a.refused(405, "", "POST")
	equal(t, "Allow", a.header.Get("Allow"), "POST")

	f.post(completionsPath, `{"prompt":"x"}`).refused(503, "", "no worker is ready")
	other := *f.model
	other.Names = []string{"other"}
	models = []*generate.Model{f.model, &other}
	f.post(completionsPath, `{"prompt":"x"}`).refused(400, "model", "required")
	f.post(completionsPath, `{"prompt":"x","model":"other"}`).expect("model", `"other"`)
	a = f.post(completionsPath, `{"prompt":"x","model":"gone"}`)
	a.refused(404, "model", "tiny")
	a.expect("error.type", `"NotFoundError"`)
}

func TestAPIKey(t *testing.T) {
	f := newFront(t, says(""), func(s *server) { s.Keys = exchange.NewKeys("sesame") })
	for header, want := range map[string]int{
		"Bearer sesame": 200, "bearer  sesame": 200,
		"": 401, "sesame": 401, "Basic sesame": 401, "Bearer sesam": 401, "Bearer sesame2": 401,
	} {
		equal(t, "the API with "+header, f.post("/tokenize", `{"prompt":"x"}`, "Authorization", header).status, want)
		for keys, want := range map[*exchange.Keys]int{new(exchange.NewKeys("sesame")): want, {}: 200} {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
			r.Header.Set("Authorization", header)
			keys.Require(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })).ServeHTTP(w, r)
			equal(t, "Require with "+header, w.Code, want)
		}
	}
	if strings.Contains(f.log.String(), "sesam") {
		t.Errorf("a key reached the log: %s", &f.log)
	}
}

// takeAll is an Upstream that answers every request itself.
type takeAll struct{}

func (takeAll) Cards() ([]string, []json.RawMessage) {
	return []string{"alias"}, []json.RawMessage{[]byte(`{"id":"alias","owned_by":"other"}`)}
}

func (takeAll) Select(x *exchange.Exchange, _ string, body map[string]json.RawMessage) (func() error, error) {
	return func() error { return x.SendEncoded(http.StatusOK, body["novel"]) }, nil
}

func TestUpstreamIsBehindTheAPIKey(t *testing.T) {
	f := newFront(t, says(""), func(s *server) { s.Keys, s.Upstream = exchange.NewKeys("sesame"), takeAll{} })
	for _, path := range []string{completionsPath, chatPath, "/tokenize", "/detokenize"} {
		f.post(path, `{"novel":[1]}`).refused(401, "", "API key")
		f.post(path, `{"novel":[1]}`, "Authorization", "Bearer sesame").expect("", `[1]`)
	}
	f.do(http.MethodGet, "/v1/models", nil).refused(401, "", "API key")
	f.do(http.MethodGet, "/v1/models", nil, "Authorization", "Bearer sesame").expect("data.*.owned_by", `["other","baton"]`)
}

func TestWriteError(t *testing.T) {
	w := httptest.NewRecorder()
	exchange.WriteError(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), fmt.Errorf("wrapped: %w", request.Invalid("n", "too many")))
	answer{t, w.Code, w.Header(), w.Body.String()}.
		expect("", `{"error":{"message":"too many","type":"BadRequestError","param":"n","code":400}}`)
}

// open sends a completion request by hand, claiming length bytes of body.
func (f *front) open(body string, length int) net.Conn {
	conn, err := f.link.DialContext(f.t.Context(), "tcp", strings.TrimPrefix(f.url, "http://"))
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	if _, err := fmt.Fprintf(conn, "POST /v1/completions HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", length, body); err != nil {
		f.t.Fatal(err)
	}
	return conn
}

func statusLine(t *testing.T, conn net.Conn) string {
	line, err := bufio.NewReader(conn).ReadString('\r')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(line)
}

func TestClientThatLeavesAbortsEveryChoice(t *testing.T) {
	gen := says("hello")
	gen.edit = func(ctx context.Context, _ *request.Request, event *request.Event) error {
		if event.Position == 1 {
			<-ctx.Done()
		}
		return nil
	}
	f := newFront(t, gen)
	const body = `{"prompt":"x","n":2,"stream":true}`
	conn := f.open(body, len(body))
	equal(t, "status, sent with the first token", statusLine(t, conn), "HTTP/1.1 200 OK")
	_ = conn.Close()
	f.wait()
	equal(t, "closings", f.closings(), []request.FinishReason{request.FinishAbort, request.FinishAbort})
}

func TestClientThatDoesNotReadIsDropped(t *testing.T) {
	f := newFront(t, says("hello"), func(s *server) { s.timeouts.Write = 50 * time.Millisecond })
	f.model.Names = []string{strings.Repeat("x", 1<<16)} // makes chunks that soon fill the socket
	f.model.Limits.MaxModelLen, f.model.Limits.PoolTokens = 1e6, 1e6
	const body = `{"prompt":"x","max_tokens":99999,"ignore_eos":true,"stream":true}`
	f.open(body, len(body))
	f.wait()
	equal(t, "closings", f.closings(), []request.FinishReason{request.FinishAbort})
	equal(t, "log", pick(decode(t, f.log.String()), "error"), any("the client read nothing for 50ms"))
}

func TestDeadlinesBindTheClientOnly(t *testing.T) {
	const limit = 200 * time.Millisecond
	gen := says("a")
	gen.edit = func(context.Context, *request.Request, *request.Event) error {
		time.Sleep(limit * 3 / 2)
		return nil
	}
	synctest.Test(t, func(t *testing.T) {
		pipes := testnet.ListenInMemory()
		f := frontOn(t, pipes, &http.Transport{DialContext: pipes.Dial}, gen, func(s *server) { s.timeouts = exchange.Timeouts{Body: limit, Write: limit} })
		f.post(completionsPath, `{"prompt":"x","stream":true}`).expect("*.choices.0.text", `["a",""]`)
		equal(t, "half a body", statusLine(t, f.open(`{"prompt":`, 50)), "HTTP/1.1 408 Request Timeout")
	})
}

func TestBodyLimit(t *testing.T) {
	f := newFront(t, says(""))
	equal(t, "by its stated length", statusLine(t, f.open("", exchange.MaxBodyBytes+1)), "HTTP/1.1 413 Request Entity Too Large")
	f.wait()
	chunked := io.MultiReader(strings.NewReader(strings.Repeat(" ", exchange.MaxBodyBytes+1)))
	f.do(http.MethodPost, completionsPath, chunked).refused(413, "", "32 MiB")
}
