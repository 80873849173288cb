package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/baton-serving/baton/internal/api/sse"
)

// topLogprobs is the most that OpenAI's API gives.
const topLogprobs = 5

// token is one step of a greedy answer.
type token struct {
	// id is nil if the server gives only labels.
	id      *int
	label   string
	logprob float64
	// top has the likeliest tokens' logprobs, by label.
	top map[string]float64
	// at is the time since the request was sent.
	at time.Duration
}

// complete streams a greedy answer of count tokens. It has fewer if the server
// stops at the end of a sequence in spite of ignore_eos.
func (e endpoint) complete(ctx context.Context, prompt []int, count int) (answer []token, err error) {
	body := map[string]any{"prompt": prompt, "max_tokens": count, "temperature": 0, "logprobs": topLogprobs, "stream": true}
	if e.model != "" {
		body["model"] = e.model
	}
	if !e.plain {
		// A model's generation_config.json may bring a penalty, which some servers heed and some do not.
		body["ignore_eos"], body["return_token_ids"], body["repetition_penalty"] = true, true, 1
	}
	sent := time.Now()
	err = e.exchange(ctx, "/v1/completions", body, func(events io.Reader) error {
		answer, err = readStream(events, sent)
		return err
	})
	return answer, err
}

func readStream(events io.Reader, sent time.Time) (answer []token, err error) {
	err = sse.Each(events, func(data []byte) error {
		tokens, err := readChunk(data, time.Since(sent))
		answer = append(answer, tokens...)
		return err
	})
	return answer, err
}

func readChunk(data []byte, at time.Duration) (tokens []token, err error) {
	var chunk struct {
		Error   *struct{ Message string }
		Choices []struct {
			Text     string
			IDs      []int `json:"token_ids"`
			Logprobs struct {
				Labels []string             `json:"tokens"`
				Values []float64            `json:"token_logprobs"`
				Top    []map[string]float64 `json:"top_logprobs"`
			}
		}
	}
	if err := json.Unmarshal(data, &chunk); err != nil {
		return nil, err
	}
	if chunk.Error != nil {
		return nil, errors.New(chunk.Error.Message)
	}
	for _, choice := range chunk.Choices {
		given := choice.Logprobs
		count := len(given.Labels)
		if count == 0 && choice.Text != "" || len(given.Values) != count || len(given.Top) != count {
			return nil, fmt.Errorf("the text %q came without tokens, token_logprobs and top_logprobs", choice.Text)
		}
		for i, label := range given.Labels {
			next := token{label: label, logprob: given.Values[i], top: given.Top[i], at: at}
			if len(choice.IDs) == count {
				next.id = &choice.IDs[i]
			}
			tokens = append(tokens, next)
		}
	}
	return tokens, nil
}
