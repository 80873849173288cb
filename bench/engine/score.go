package main

import (
	"fmt"
	"math"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
)

// A passage is tokens, of which those from First on are predicted.
type passage struct {
	Tokens []int32 `json:"tokens"`
	First  int     `json:"first"`
}

// meanLoss returns the mean of the predicted tokens' negative logprobs.
func meanLoss(m *model.Model, p passage) (float64, error) {
	if p.First < 1 || p.First >= len(p.Tokens) {
		return 0, fmt.Errorf("%d tokens have none to predict from %d on", len(p.Tokens), p.First)
	}
	table := make([]device.BlockID, (len(p.Tokens)+blockSize-1)/blockSize)
	for i := range table {
		table[i] = device.BlockID(i)
	}
	kv, err := m.NewKVCache(len(table), blockSize)
	if err != nil {
		return 0, err
	}
	defer kv.Close()
	predicted, vocab := p.Tokens[p.First:], m.Config().VocabSize
	logits, err := m.Logits(kv, &model.Batch{Sequences: []model.Sequence{{Tokens: p.Tokens, Blocks: table, LogitRows: len(predicted) + 1}}})
	if err != nil {
		return 0, err
	}
	var loss float64
	for i, token := range predicted {
		row, total := logits[i*vocab:][:vocab], 0.0
		for _, logit := range row {
			total += math.Exp(float64(logit - row[token]))
		}
		loss += math.Log(total)
	}
	return loss / float64(len(predicted)), nil
}
