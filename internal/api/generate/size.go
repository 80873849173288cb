package generate

import (
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/output"
)

// What a request is counted as, against --max-request-memory. docs/api.md has these.
const (
	// choiceBytes is a goroutine, and a call to each of two workers. A request's
	// first choice is not counted: the limits on connections and requests bound those.
	choiceBytes = 32 << 10
	// These are sizes in a reply's JSON.
	logprobBytes = 64
	tokenBytes   = 8
	// callBytes is what surrounds a call's arguments, with the text that may follow it.
	callBytes = 512
	// streamRepeats is how many copies of a text a stream that ends with the whole reply may have at once.
	streamRepeats = 8
	// usualOutput is what a choice is expected to reach, if it may stop sooner than max_tokens.
	usualOutput = 1024
)

func (j *Job) fanOutBytes() (size int) {
	const idBytes, biasBytes = 4, 64 // a bias is a message of its own on the way to a worker
	shared := len(j.grammar) + biasBytes*len(j.Sampling.LogitBias)
	for _, p := range j.Prompts {
		size += j.N * (idBytes*len(p.Tokens) + shared)
	}
	return size
}

// textBytes is what a job has copied from the body, once for all choices.
func (j *Job) textBytes() (size int) {
	for _, p := range j.Prompts {
		size += len(p.text)
	}
	for _, stop := range j.StopStrings {
		size += len(stop)
	}
	for _, function := range j.Tools.Functions {
		size += len(function.Name) + len(function.Parameters)
	}
	return size
}

// runningBytes is what a job keeps while it runs, apart from a reply that is sent whole.
func (j *Job) runningBytes() int {
	size := j.textBytes() + j.RepeatedBytes + j.fanOutBytes() + choiceBytes*(len(j.requests)-1)
	if !j.Stream {
		return size
	}
	// A prompt's part of the stream is kept for all its choices, encoded, and queued.
	const copies = 3
	size += copies * j.RepeatedBytes
	for i := range j.Prompts {
		size += copies * j.promptReplyBytes(&j.Prompts[i])
	}
	// Tokens pile up behind a slow client, as far as a call's window lets them.
	const windowBytes, eventBytes, alternativeBytes = 64 << 10, 24, 12
	for _, req := range j.requests[1:] {
		size += min(windowBytes, req.MaxTokens*(eventBytes+alternativeBytes*j.Sampling.TopLogprobs))
	}
	return size
}

// promptReplyBytes is what a choice repeats of its prompt.
func (j *Job) promptReplyBytes(p *Prompt) (size int) {
	if j.Echo {
		size += max(quotedBytes(p.text), tokenBytes*len(p.Tokens))
	}
	if j.ReturnTokenIDs {
		size += tokenBytes * len(p.Tokens)
	}
	if j.PromptLogprobs != nil {
		size += logprobBytes * len(p.Tokens) * (1 + *j.PromptLogprobs)
	}
	return size
}

// drawBytes is what each token adds to a reply, beside its text.
func (j *Job) drawBytes() (size int) {
	if j.Sampling.Logprobs {
		size += logprobBytes * (1 + j.Sampling.TopLogprobs)
	}
	if j.ReturnTokenIDs {
		size += logprobBytes // more than in JSON: the token is kept apart until the end
	}
	return size
}

// pieceBytes is what a piece adds to a reply.
func (j *Job) pieceBytes(p *piece) int {
	text, frames := 0, 0
	for _, delta := range p.deltas {
		text += quotedBytes(delta.Text)
		if delta.Kind == output.Call {
			frames += callBytes
		}
	}
	size := j.drawBytes() + max(tokenBytes, text) + frames
	if j.Sampling.Logprobs {
		size += max(0, 5*text-logprobBytes) // a long token is spelled again, and as a list of bytes
	}
	if j.Stream {
		size *= streamRepeats
	}
	return size
}

// keepsReply reports whether the whole reply is in memory at its end.
func (j *Job) keepsReply() bool { return !j.Stream || j.StreamRepeats }

// checkReplySize refuses a reply of size bytes that is too large to send whole.
func (j *Job) checkReplySize(size int) error {
	if size <= j.maxReply || j.Stream {
		return nil
	}
	return request.Invalid("stream", "the reply would take about %d MiB, and the limit for one that is not streamed is %d, "+
		"a quarter of --max-request-memory; stream it, or ask for fewer choices, tokens or logprobs", (size-1)>>20+1, j.maxReply>>20)
}

// replyBytes returns the size of a whole reply before any token, and when it has its expected length.
func (j *Job) replyBytes() (initial, expected int) {
	initial = j.RepeatedBytes
	for i := range j.Prompts {
		p := &j.Prompts[i]
		if !j.chat {
			initial += j.N * j.promptReplyBytes(p)
		} else {
			initial += j.promptReplyBytes(p)
			if j.Echo { // a chat's other choices repeat only the text
				initial += (j.N - 1) * quotedBytes(p.text)
			}
		}
		expected += j.N * j.expectedTokens(j.requests[i*j.N]) * (j.drawBytes() + tokenBytes)
	}
	return initial, initial + expected
}

func (j *Job) expectedTokens(req *request.Request) int {
	if len(req.StopTokens) == 0 && len(j.StopStrings) == 0 {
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
