package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/api/sse"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

const (
	sampleQuestion = "Why split prefill from decode? Answer in two sentences."
	sampleOpening  = "The capital of France is"
	sampleTokens   = 80
)

// sampleAnswer is what a client can see of one streamed reply.
type sampleAnswer struct {
	header               http.Header
	promptTokens, tokens int
	firstToken, total    time.Duration
}

// runSample streams one answer from proxy to out, and then says how it was made.
func runSample(ctx context.Context, out io.Writer, proxy clusterapi.Client) error {
	path, shown := "/v1/chat/completions", sampleQuestion
	input := fmt.Sprintf(`"messages":[{"role":"user","content":%q}]`, sampleQuestion)
	next := `{"messages":[{"role":"user","content":"What is the capital of France?"}],"max_tokens":40}`
	room, err := roomAfter(ctx, proxy, input)
	if err != nil || room < 2 { // the model has no chat template, or a tiny context
		path, shown, input = "/v1/completions", sampleOpening, fmt.Sprintf(`"prompt":%q`, sampleOpening)
		next = `{"prompt":"Once upon a time","max_tokens":40}`
		if room, err = roomAfter(ctx, proxy, input); err != nil {
			return fmt.Errorf("the sample request failed: %w", err)
		}
	}
	body := fmt.Sprintf(`{%s,"max_tokens":%d,"temperature":0,"stream":true,"stream_options":{"include_usage":true}}`, input, min(room, sampleTokens))
	fmt.Fprintf(out, "\n> %s\n\n", shown)
	got, err := streamSample(ctx, proxy, path, body, out)
	if err != nil {
		return fmt.Errorf("the sample request failed: %w", err)
	}
	account, err := describeSample(ctx, proxy, got)
	if err != nil {
		return err
	}
	key := ""
	if proxy.HasKey() {
		key = ` -H "Authorization: Bearer $BATON_API_KEY"`
	}
	_, err = fmt.Fprintf(out, "\n\n%s\nTry next:\n  curl %s%s%s -H 'Content-Type: application/json' \\\n    -d '%s'\n\n", account, proxy.URL, path, key, next)
	return err
}

// roomAfter returns how many tokens may follow input, without generating any.
func roomAfter(ctx context.Context, proxy clusterapi.Client, input string) (int, error) {
	var tokens struct {
		Count       int
		MaxModelLen int `json:"max_model_len"`
	}
	err := proxy.Call(ctx, "/tokenize", json.RawMessage("{"+input+"}"), &tokens)
	return tokens.MaxModelLen - tokens.Count, err
}

func streamSample(ctx context.Context, proxy clusterapi.Client, path, body string, out io.Writer) (sampleAnswer, error) {
	began := time.Now()
	reply, err := proxy.Do(ctx, http.MethodPost, path, strings.NewReader(body))
	if err != nil {
		return sampleAnswer{}, err
	}
	defer reply.Body.Close()
	got := sampleAnswer{header: reply.Header}
	err = sse.Each(reply.Body, func(data []byte) error { return got.add(data, time.Since(began), out) })
	return got, err
}

func (a *sampleAnswer) add(data []byte, at time.Duration, out io.Writer) error {
	var chunk struct {
		Error   *struct{ Message string }
		Choices []struct {
			Text  string
			Delta struct{ Content string }
		}
		Usage struct {
			PromptTokens int `json:"prompt_tokens"`
		}
	}
	if err := json.Unmarshal(data, &chunk); err != nil {
		return err
	}
	if chunk.Error != nil {
		return errors.New(chunk.Error.Message)
	}
	a.promptTokens = chunk.Usage.PromptTokens
	for _, choice := range chunk.Choices {
		a.tokens++
		if a.tokens == 1 {
			a.firstToken = at
		}
		a.total = at
		if _, err := io.WriteString(out, choice.Text+choice.Delta.Content); err != nil {
			return err
		}
	}
	return nil
}

// describeSample takes the transfer's figures from the decode workers' counters,
// which in a cluster that has just started have seen only this request.
func describeSample(ctx context.Context, proxy clusterapi.Client, got sampleAnswer) (string, error) {
	workers, err := proxy.ReadyWorkers(ctx)
	if err != nil {
		return "", err
	}
	var bytes, imported, computed float64
	for _, worker := range workers {
		if worker.Role != "decode" {
			continue
		}
		series, err := proxy.At(worker.HTTPAddress).Metrics(ctx)
		if err != nil {
			return "", err
		}
		bytes += series.Sum("baton_kv_transfer_bytes_total")
		imported += series.Sum("baton_prompt_tokens_total", `source="transfer"`)
		computed += series.Sum("baton_prompt_tokens_total", `source="computed"`)
	}
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "  %-20s%s\n", label, fmt.Sprintf(format, args...))
	}
	row("external id", "%s", got.header.Get("X-Request-Id"))
	row("transfer id", "%s", got.header.Get("X-Baton-Transfer-Id"))
	row("prefill request id", "%s", got.header.Get("X-Baton-Prefill-Request-Id"))
	row("decode request id", "%s", got.header.Get("X-Baton-Decode-Request-Id"))
	row("KV transferred", "%.0f bytes; of %d prompt tokens decode imported %.0f and computed %.0f", bytes, got.promptTokens, imported, computed)
	row("first token", "%v, from prefill", got.firstToken.Round(100*time.Microsecond))
	if rest := got.total - got.firstToken; rest > 0 {
		row("other tokens", "%d in %v, from decode (%.0f a second)", got.tokens-1, rest.Round(time.Millisecond), float64(got.tokens-1)/rest.Seconds())
	}
	return text.String(), nil
}
