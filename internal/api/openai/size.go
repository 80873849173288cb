package openai

import (
	"github.com/baton-serving/baton/internal/request"
)

// What a request is counted as, against --max-request-memory. docs/api.md has these.
const (
	// choiceBytes is a goroutine, and a call to each of two workers. A request's
	// first choice is not counted: the limits on connections and requests bound those.
	choiceBytes = 32 << 10
	// These are sizes in a reply's JSON.
	logprobBytes = 64
	tokenBytes   = 8
	// usualOutput is what a choice is expected to reach, if it may stop sooner than max_tokens.
	usualOutput = 1024
)

func (j *job) fanOutBytes() (size int) {
	const idBytes, biasBytes = 4, 64 // a bias is a message of its own on the way to a worker
	shared := len(j.format.spec) + biasBytes*len(j.sampling.LogitBias)
	for _, p := range j.prompts {
		size += j.n * (idBytes*len(p.tokens) + shared)
	}
	return size
}

// textBytes is what a job has copied from the body, once for all choices.
func (j *job) textBytes() (size int) {
	for _, p := range j.prompts {
		size += len(p.text)
	}
	for _, stop := range j.stopStrings {
		size += len(stop)
	}
	for _, function := range j.tools.functions {
		size += len(function.Name) + len(function.Parameters)
	}
	return size
}

// runningBytes is what a job keeps while it runs, apart from a reply that is sent whole.
func (j *job) runningBytes() int {
	size := j.textBytes() + j.fanOutBytes() + choiceBytes*(len(j.requests)-1)
	if !j.stream {
		return size
	}
	// A prompt's part of the stream is kept for all its choices, encoded, and queued.
	const copies = 3
	for i := range j.prompts {
		size += copies * j.promptReplyBytes(&j.prompts[i])
	}
	// Tokens pile up behind a slow client, as far as a call's window lets them.
	const windowBytes, eventBytes, alternativeBytes = 64 << 10, 24, 12
	for _, req := range j.requests[1:] {
		size += min(windowBytes, req.MaxTokens*(eventBytes+alternativeBytes*j.sampling.TopLogprobs))
	}
	return size
}

// promptReplyBytes is what a choice repeats of its prompt.
func (j *job) promptReplyBytes(p *prompt) (size int) {
	if j.echo {
		size += max(quotedBytes(p.text), tokenBytes*len(p.tokens))
	}
	if j.returnTokenIDs {
		size += tokenBytes * len(p.tokens)
	}
	if j.promptLogprobs != nil {
		size += logprobBytes * len(p.tokens) * (1 + *j.promptLogprobs)
	}
	return size
}

// drawBytes is what each token adds to a reply, beside its text.
func (j *job) drawBytes() (size int) {
	if j.sampling.Logprobs {
		size += logprobBytes * (1 + j.sampling.TopLogprobs)
	}
	if j.returnTokenIDs || len(j.tools.functions) > 0 {
		size += logprobBytes // more than in JSON: the token is kept apart until the end
	}
	return size
}

// pieceBytes is what a piece adds to a reply.
func (j *job) pieceBytes(p *piece) int {
	size := j.drawBytes() + max(tokenBytes, quotedBytes(p.text))
	if j.sampling.Logprobs {
		size += max(0, 5*len(p.text)-logprobBytes) // a long token is spelled again, and as a list of bytes
	}
	return size
}

// checkReplySize refuses a reply of size bytes that is too large to send whole.
func (j *job) checkReplySize(size int) error {
	if size <= j.maxReply || j.stream {
		return nil
	}
	return request.Invalid("stream", "the reply would take about %d MiB, and the limit for one that is not streamed is %d, "+
		"a quarter of --max-request-memory; stream it, or ask for fewer choices, tokens or logprobs", (size-1)>>20+1, j.maxReply>>20)
}

// replyBytes returns the size of a whole reply before any token, and when it has its expected length.
func (j *job) replyBytes() (initial, expected int) {
	for i := range j.prompts {
		p := &j.prompts[i]
		if j.api.echoesPrompt {
			initial += j.n * j.promptReplyBytes(p)
		} else {
			initial += j.promptReplyBytes(p)
			if j.echo { // a chat's other choices repeat only the text
				initial += (j.n - 1) * quotedBytes(p.text)
			}
		}
		expected += j.n * j.expectedTokens(j.requests[i*j.n]) * (j.drawBytes() + tokenBytes)
	}
	return initial, initial + expected
}

func (j *job) expectedTokens(req *request.Request) int {
	if len(req.StopTokens) == 0 && len(j.stopStrings) == 0 {
		return req.MaxTokens
	}
	return max(req.MinTokens, min(req.MaxTokens, usualOutput))
}

// quotedBytes is the most that text takes in a JSON string.
func quotedBytes(text string) int {
	size := len(text)
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\' || c == '\n':
			size++
		case c < ' ':
			size += len(`\u0000`) - 1
		}
	}
	return size
}
