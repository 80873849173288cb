package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

var transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true, ResponseHeaderTimeout: 2 * time.Minute}

// send fails unless the answer is 200.
func send(ctx context.Context, method, url string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := transport.RoundTrip(request)
	if err != nil || reply.StatusCode == http.StatusOK {
		return reply, err
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 500))
	return nil, fmt.Errorf("%s answered %s: %s", url, reply.Status, text)
}

// completion is a streamed request for an exact number of tokens.
type completion struct {
	body   []byte
	tokens int
}

func newCompletion(model string, prompt any, tokens int) completion {
	return sampledCompletion(model, prompt, tokens, 0, 1)
}

func sampledCompletion(model string, prompt any, tokens int, temperature, topP float64) completion {
	body, _ := json.Marshal(map[string]any{ // of plain values
		"model": model, "prompt": prompt, "max_tokens": tokens, "stream": true, "temperature": temperature, "top_p": topP, "ignore_eos": true,
	})
	return completion{body, tokens}
}

// stream returns how long after the request each token came, and fails unless
// all did. It only searches events, so as to leave the processor to the servers.
// onFirst may be nil.
func (c completion) stream(ctx context.Context, url string, onFirst func()) ([]time.Duration, error) {
	began := time.Now()
	reply, err := send(ctx, http.MethodPost, url+"/v1/completions", c.body)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	arrivals, done := make([]time.Duration, 0, c.tokens), false
	lines := bufio.NewScanner(reply.Body)
	for lines.Scan() {
		switch line := lines.Bytes(); {
		case bytes.Contains(line, []byte(`"text":`)):
			arrivals = append(arrivals, time.Since(began))
			if len(arrivals) == 1 && onFirst != nil {
				onFirst()
			}
		case string(line) == "data: [DONE]":
			done = true
		case len(line) > 0:
			return nil, fmt.Errorf("%s sent %.300s", url, line)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	if !done || len(arrivals) != c.tokens {
		return nil, fmt.Errorf("%s dropped a stream after %d of %d tokens", url, len(arrivals), c.tokens)
	}
	return arrivals, nil
}
