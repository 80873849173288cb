package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
)

// readBurstGPT takes what vLLM's benchmark takes, so that results compare: lengths
// drawn from the rows of GPT-4, without their times.
func (s Spec) readBurstGPT(data []byte) (w Workload, err error) {
	if s.Turns > 1 {
		return w, errors.New("--turns does not apply to a trace")
	}
	random := rand.New(rand.NewPCG(s.Seed, 5))
	t := traceReader{Spec: s, random: random}
	var turns []Turn
	if err := s.labels.eachRow(data, func(r row) error {
		if model := r[modelColumn]; model.name != "" && !strings.EqualFold(model.value, "GPT-4") {
			return nil
		}
		turn, err := t.turn(r)
		if turn.OutputTokens > 0 {
			turns = append(turns, turn)
		}
		return err
	}); err != nil {
		return w, err
	}
	if len(turns) == 0 {
		return w, errors.New("--dataset-name burstgpt takes the answered requests to GPT-4, and there are none; burst_gpt_trace takes every model's")
	}
	w.Notes = []string{fmt.Sprintf("lengths are drawn from the %d answered requests to GPT-4; --dataset-name burst_gpt_trace replays every row at its time", len(turns))}
	order := random.Perm(len(turns))
	for i := range s.count() {
		// A row that is drawn again gets other tokens, or a prefix cache would know it.
		drawn := turns[order[i%len(order)]]
		drawn.Prompt = t.prompt(drawn.PromptTokens(), "")
		w.Conversations = append(w.Conversations, Conversation{Turns: []Turn{drawn}})
	}
	return w, nil
}
