package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/baton-serving/baton/internal/api/sse"
)

// Body is a request's JSON. One with messages is a chat.
type Body map[string]any

// Tokens returns a random prompt of ids that every model has.
func Tokens(random *rand.Rand, count int) []int {
	ids := make([]int, count)
	for i := range ids {
		ids[i] = 3 + random.IntN(1000)
	}
	return ids
}

// Usage is the counts that must not depend on how a request was served.
type Usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
}

// Answer is what came back, whether or not it was all.
type Answer struct {
	// Status is 0 if no response began.
	Status int
	// Choices has the JSON of each choice, chunk by chunk, as it was sent.
	Choices map[int][]string
	Usage   Usage
	// Err is nil if the answer ended in good order.
	Err error
}

// Call is one request.
type Call struct {
	URL, ID string
	Body    Body
	// Via, if set, replaces a transport that keeps no connection and ignores HTTP_PROXY.
	Via *http.Transport
	// OnChunk, if set, is given the count of chunks so far. Nothing is read while it runs.
	OnChunk func(count int)
}

var direct = &http.Transport{DisableKeepAlives: true}

// Ask sends the request and reads its answer. The end of ctx hangs up.
func (c Call) Ask(ctx context.Context) Answer {
	answer := Answer{Choices: map[int][]string{}}
	answer.Err = c.read(ctx, &answer)
	return answer
}

func (c Call) send(ctx context.Context) (*http.Response, error) {
	path := "/v1/completions"
	if c.Body["messages"] != nil {
		path = "/v1/chat/completions"
	}
	text, err := json.Marshal(c.Body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	if c.ID != "" {
		request.Header.Set("X-Request-Id", c.ID)
	}
	return cmp.Or(c.Via, direct).RoundTrip(request)
}

func (c Call) read(ctx context.Context, answer *Answer) error {
	response, err := c.send(ctx)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer.Status = response.StatusCode
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		text, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		}
		if err = answer.add(text); err == nil && answer.Status != http.StatusOK {
			err = errors.New(response.Status)
		}
		return err
	}
	count := 0
	return sse.Each(response.Body, func(data []byte) error {
		if err := answer.add(data); err != nil {
			return err
		}
		count++
		if c.OnChunk != nil {
			c.OnChunk(count)
		}
		return nil
	})
}

func (a *Answer) add(text []byte) error {
	var chunk struct {
		Choices []json.RawMessage
		Usage   *Usage
		Error   *struct{ Message string }
	}
	if err := json.Unmarshal(text, &chunk); err != nil {
		return fmt.Errorf("%w in %.200q", err, text)
	}
	if chunk.Error != nil {
		return errors.New(chunk.Error.Message)
	}
	if chunk.Usage != nil {
		a.Usage = *chunk.Usage
	}
	for _, raw := range chunk.Choices {
		var choice struct{ Index int }
		if err := json.Unmarshal(raw, &choice); err != nil {
			return err
		}
		a.Choices[choice.Index] = append(a.Choices[choice.Index], string(raw))
	}
	return nil
}

// Contradicts says how the answer departs from a whole one, if it does. An
// answer that broke off must be the start of it.
func (a Answer) Contradicts(reference Answer) error {
	for index, chunks := range a.Choices {
		want := reference.Choices[index]
		for i, chunk := range chunks {
			if i >= len(want) {
				return fmt.Errorf("choice %d has the surplus chunk %.300s", index, chunk)
			}
			if chunk != want[i] {
				return fmt.Errorf("chunk %d of choice %d is %.300s, not %.300s", i, index, chunk, want[i])
			}
		}
	}
	if a.Err != nil {
		return nil
	}
	for index, want := range reference.Choices {
		if got := len(a.Choices[index]); got < len(want) {
			return fmt.Errorf("choice %d ends after %d of %d chunks", index, got, len(want))
		}
	}
	if a.Usage != reference.Usage {
		return fmt.Errorf("the usage is %+v, not %+v", a.Usage, reference.Usage)
	}
	return nil
}
