package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// endpoint is an OpenAI-compatible server: Baton, or anybody's reference.
type endpoint struct {
	url, key, model string
	timeout         time.Duration
	// plain leaves vLLM's extensions out of requests, for a server that refuses them.
	plain bool
}

func newEndpoint(url, key string, timeout time.Duration) endpoint {
	return endpoint{url: strings.TrimSuffix(strings.TrimRight(url, "/"), "/v1"), key: key, timeout: timeout}
}

// exchange posts body, or gets path if body is nil, and gives a good reply to read.
func (e endpoint) exchange(ctx context.Context, path string, body any, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	method, text := http.MethodGet, new(bytes.Buffer)
	if body != nil {
		method = http.MethodPost
		if err := json.NewEncoder(text).Encode(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, e.url+path, text)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if e.key != "" {
		req.Header.Set("Authorization", "Bearer "+e.key)
	}
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<10)) // the status alone will do
		return fmt.Errorf("%s%s answered %s: %s", e.url, path, reply.Status, strings.Join(strings.Fields(string(message)), " "))
	}
	if err := read(reply.Body); err != nil {
		return fmt.Errorf("%s%s: %w", e.url, path, err)
	}
	return nil
}

func into(value any) func(io.Reader) error {
	return func(body io.Reader) error { return json.NewDecoder(body).Decode(value) }
}

type modelCard struct {
	ID          string `json:"id"`
	MaxModelLen int    `json:"max_model_len"`
}

func (e endpoint) models(ctx context.Context) ([]modelCard, error) {
	var list struct{ Data []modelCard }
	err := e.exchange(ctx, "/v1/models", nil, into(&list))
	if err == nil && len(list.Data) == 0 {
		err = fmt.Errorf("%s lists no model", e.url)
	}
	return list.Data, err
}

// tokenize is not part of OpenAI's API, and is asked only of Baton.
func (e endpoint) tokenize(ctx context.Context, text string, addSpecial bool) ([]int, error) {
	var reply struct{ Tokens []int }
	err := e.exchange(ctx, "/tokenize", map[string]any{"prompt": text, "add_special_tokens": addSpecial}, into(&reply))
	return reply.Tokens, err
}
