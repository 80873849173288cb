package openai

import (
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
)

const finishToolCalls request.FinishReason = "tool_calls"

type chatEncoder struct {
	*encoder
	// namedTool says that the client chose the function. As in OpenAI's API, its call ends with "stop".
	namedTool bool
}

type chatChoice struct {
	Message *chatMessage `json:"message,omitempty"`
	Delta   *chatMessage `json:"delta,omitempty"`
	choiceCommon
	Logprobs *chatLogprobs `json:"logprobs"`
}

type chatMessage struct {
	Role string `json:"role,omitempty"`
	// Content is null beside calls or reasoning, if there is none.
	Content *string `json:"content"`
	// Clients read the reasoning under vLLM's name or under SGLang's.
	Reasoning        string     `json:"reasoning,omitempty"`
	ReasoningContent string     `json:"reasoning_content,omitempty"`
	ToolCalls        []toolCall `json:"tool_calls,omitempty"`
}

// toolCall is a call in a reply, or a piece of one in a chunk.
type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id,omitempty"`
	Type     string `json:"type,omitempty"`
	Function struct {
		Name      string `json:"name,omitempty"`
		Arguments string `json:"arguments"`
	} `json:"function"`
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

func (e *chatEncoder) add(to *envelope, r *generate.Reply, s *generate.Span) {
	c := chatChoice{choiceCommon: newChoiceCommon(r, s)}
	if s.AwaitsTools() && !e.namedTool {
		c.FinishReason = new(finishToolCalls)
	}
	if r.Stream {
		c.Delta = newChatMessage(r, s)
	} else {
		c.Message = newChatMessage(r, s)
	}
	if r.Sampling.Logprobs {
		c.Logprobs = &chatLogprobs{make([]chatDraw, len(s.Draws))}
		for i, d := range s.Draws {
			c.Logprobs.Content[i] = newChatDraw(r.Model.Text, d)
		}
	}
	if s.Index == 0 {
		to.PromptTokenIDs, to.PromptLogprobs = promptTokenIDs(r, s), e.promptLogprobs(r, 0)
	}
	to.Choices = append(to.Choices, c)
}

func newChatMessage(r *generate.Reply, s *generate.Span) *chatMessage {
	content, reasoning := s.Joined(generate.Content), s.Joined(generate.Reasoning)
	m := &chatMessage{Reasoning: reasoning, ReasoningContent: reasoning}
	for i := range s.Parts {
		if part := &s.Parts[i]; part.Kind == generate.Call {
			m.ToolCalls = append(m.ToolCalls, newToolCall(part, r.Stream))
		}
	}
	if s.First {
		// No chunk is sent for the role alone: benchmarks would time it as a token.
		m.Role = modeltext.Assistant
		content = r.PromptOf(s.Index).OpenTurn() + content
	}
	if content != "" || len(m.ToolCalls) == 0 && reasoning == "" {
		m.Content = &content
	}
	return m
}

func newToolCall(part *generate.Part, streamed bool) toolCall {
	call := toolCall{ID: part.ID}
	call.Function.Name, call.Function.Arguments = part.Name, string(part.Text)
	if part.Name != "" {
		call.Type = "function"
	}
	if streamed {
		call.Index = &part.Number
	}
	return call
}

func newChatDraw(text *modeltext.Text, d generate.Draw) chatDraw {
	shown := chatDraw{newChatLogprob(text, d.Token, d.Logprob), make([]chatLogprob, len(d.Top))}
	for i, other := range d.Top {
		shown.Top[i] = newChatLogprob(text, other.Token, other.Logprob)
	}
	return shown
}

func newChatLogprob(text *modeltext.Text, token int32, logprob float32) chatLogprob {
	entry := chatLogprob{Token: text.TokenLabel(token), Logprob: logprob}
	for _, b := range text.TokenBytes(token) {
		entry.Bytes = append(entry.Bytes, uint16(b))
	}
	return entry
}
