package openai

import (
	"github.com/baton-serving/baton/internal/request"
)

const finishToolCalls request.FinishReason = "tool_calls"

var chat = &api{
	idPrefix:         "chatcmpl-",
	object:           "chat.completion",
	chunkObject:      "chat.completion.chunk",
	defaultMaxTokens: func(text *Text) int { return text.defaults.maxTokens },
	readLogprobs:     readChatLogprobs,
	readTools:        readToolUse,
	readPrompts:      readChatPrompt,
	addChoice:        addChatChoice,
}

func readChatLogprobs(f *fields) (wanted bool, top int) {
	wanted = f.boolean("logprobs", false)
	top = int(f.integer("top_logprobs", 0, 0, request.MaxTopLogprobs))
	if top > 0 && !wanted {
		f.invalid("top_logprobs", "needs logprobs to be true")
	}
	return wanted, top
}

func readChatPrompt(f *fields, j *job) []prompt {
	// The template writes the special tokens itself.
	addSpecial := f.boolean("add_special_tokens", false)
	c := readConversation(f)
	// Rendering and tokenizing would take far longer to come to the same refusals.
	if size, limit := c.textBytes(), j.model.mostTokenizeBytes(); size > limit && limit > 0 {
		f.fail(j.model.beyondContext(size, "bytes"))
	} else if j.echo {
		f.fail(j.checkReplySize(j.n * quotedBytes(c.openTurn())))
	}
	p := j.encodePrompt(f, "messages", c.render(f, j.model.Text, j.model.mostTokenizeBytes()), addSpecial)
	if j.echo {
		p.text = c.openTurn()
	}
	return []prompt{p}
}

type chatChoice struct {
	Message *chatMessage `json:"message,omitempty"`
	Delta   *chatMessage `json:"delta,omitempty"`
	choiceCommon
	Logprobs *chatLogprobs `json:"logprobs"`
}

type chatMessage struct {
	Role string `json:"role,omitempty"`
	// Content is null beside calls, if there is none.
	Content   *string    `json:"content"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type chatLogprobs struct {
	Content []chatDraw `json:"content"`
}

type chatDraw struct {
	chatLogprob
	Top []chatLogprob `json:"top_logprobs"`
}

type chatLogprob struct {
	Token   string  `json:"token"`
	Logprob float32 `json:"logprob"`
	// Bytes is not a []byte, which JSON would carry as base64.
	Bytes []uint16 `json:"bytes"`
}

func addChatChoice(e *envelope, j *job, s *span) {
	message, content := new(chatMessage), string(s.text)
	if len(j.tools.functions) > 0 {
		content, message.ToolCalls = j.splitCalls(s)
	}
	if s.first {
		// No chunk is sent for the role alone: benchmarks would time it as a token.
		message.Role = "assistant"
		if j.echo {
			content = j.prompts[0].text + content
		}
	}
	if content != "" || len(message.ToolCalls) == 0 {
		message.Content = &content
	}
	c := chatChoice{choiceCommon: newChoiceCommon(j, s)}
	// A named function ends with "stop", as in OpenAI's API; so does a call cut by a stop string.
	if s.called && s.finish == request.FinishStop && s.stopReason == nil && !j.tools.named {
		c.FinishReason = new(finishToolCalls)
	}
	if j.stream {
		c.Delta = message
	} else {
		c.Message = message
	}
	if j.sampling.Logprobs {
		c.Logprobs = &chatLogprobs{make([]chatDraw, len(s.draws))}
		for i, d := range s.draws {
			c.Logprobs.Content[i] = newChatDraw(j.model.Text, d)
		}
	}
	if s.index == 0 {
		e.PromptTokenIDs, e.PromptLogprobs = j.promptTokenIDs(s), j.promptLogprobsFor(0)
	}
	e.Choices = append(e.Choices, c)
}

func newChatDraw(text *Text, d draw) chatDraw {
	shown := chatDraw{newChatLogprob(text, d.token, d.logprob), make([]chatLogprob, len(d.top))}
	for i, other := range d.top {
		shown.Top[i] = newChatLogprob(text, other.Token, other.Logprob)
	}
	return shown
}

func newChatLogprob(text *Text, token int32, logprob float32) chatLogprob {
	entry := chatLogprob{Token: text.tokenLabel(token), Logprob: logprob}
	for _, b := range text.tokenBytes(token) {
		entry.Bytes = append(entry.Bytes, uint16(b))
	}
	return entry
}
