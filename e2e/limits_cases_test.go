//go:build limits && linux

package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// limitCase is one of the limits in docs/api.md.
type limitCase struct {
	name, path string
	// at returns a client's request at the limit, and past is one beyond it. Either may be nil.
	at   func(client int) body
	past body
	// refusal is part of the message of a 400 or a 413.
	refusal string
	// failsLate says that the limit is met only after some work.
	failsLate bool
	// unread is how long the client leaves a stream unread before it hangs up.
	unread time.Duration
}

const (
	mebibyte = 1 << 20
	chatPath = "/v1/chat/completions"
)

// sized makes a case of a request with one size.
func sized(name, path string, limit int, refusal string, build func(size int) body) limitCase {
	return limitCase{name: name, path: path, refusal: refusal, at: func(int) body { return build(limit) }, past: build(limit + 1)}
}

func listOf[T any](count int, item func(i int) T) []T {
	items := make([]T, count)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

func membersOf(count int, value any) body {
	members := body{}
	for i := range count {
		members["m"+strconv.Itoa(i)] = value
	}
	return members
}

func limitCases() []limitCase {
	brief := body{"prompt": "Hi", "max_tokens": 2}
	cut := body{"max_tokens": 2, "truncate_prompt_tokens": 8}
	hi := chatOf("user", "Hi").with(cut)
	// These have as many values as the size can hold.
	dense := func(bytes int) []int { return make([]int, bytes/2-100) }
	words := func(bytes int) string { return strings.Repeat("q7 ", bytes/3+1)[:bytes] }
	tool := func(i int) body { return body{"type": "function", "function": body{"name": "f" + strconv.Itoa(i)}} }
	schema := func(s body) body { return brief.with(body{"structured_outputs": body{"json": s}}) }
	ambiguous := schema(body{"anyOf": append(listOf(150, func(i int) body {
		return body{"type": "array", "items": body{"$ref": "#"}, "minItems": 1, "maxItems": i + 1}
	}), body{"type": "null"})}).with(body{"max_tokens": 2000, "logit_bias": body{"61": 100}})

	cases := []limitCase{
		sized("body", "", 32*mebibyte, "32 MiB", func(size int) body {
			return brief.with(body{"user": words(size - len(encode(brief.with(body{"user": ""}))))})
		}),
		{name: "a body of small values", at: func(int) body { return brief.with(body{"other": dense(32 * mebibyte)}) }},
		{name: "a prompt that fills the body", past: body{"prompt": words(31 * mebibyte)}, refusal: "maximum context length"},
		{name: "a message that fills the body", path: chatPath, past: chatOf("user", words(31*mebibyte)), refusal: "maximum context length"},
		sized("members", "", 65536, "limit of 65536", func(size int) body { return brief.with(membersOf(size-len(brief), 0)) }),
		sized("context", "", 2047, "maximum context length", func(size int) body { return completion(1, size, 1) }),
		sized("n", "", 128, "128", func(size int) body { return completion(1, 2000, 8).with(body{"n": size}) }),
		sized("prompts", "", 2048, "limit of 2048", func(size int) body { return brief.with(body{"prompt": slices.Repeat([]string{"Hi"}, size)}) }),
		sized("choices", "", 32, "4096", func(size int) body { return brief.with(body{"n": 128, "prompt": slices.Repeat([]string{"Hi"}, size)}) }),
		sized("copies of a schema", "", 1, "limit is 128", func(size int) body {
			return schema(body{"title": words(mebibyte - 200)}).with(body{"n": 128, "prompt": slices.Repeat([]string{"Hi"}, size)})
		}),
		sized("messages", chatPath, 16384, "limit of 16384", func(size int) body {
			return cut.with(body{"messages": slices.Repeat([]body{{"role": "user", "content": words(200)}}, size)})
		}),
		sized("parts", chatPath, 4096, "limit of 4096", func(size int) body {
			return cut.with(chatOf("user", slices.Repeat([]body{{"type": "text", "text": words(1000)}}, size)))
		}),
		sized("stop strings", "", 128, "limit of 128", func(size int) body {
			return completion(1, 10, 16).with(body{"n": 128, "stop": slices.Repeat([]string{words(1024)}, size)})
		}),
		sized("stop tokens", "", 1024, "limit of 1024", func(size int) body { return brief.with(body{"n": 128, "stop_token_ids": make([]int, size)}) }),
		sized("tools", chatPath, 1024, "limit of 1024", func(size int) body {
			return hi.with(body{"tools": listOf(size, tool), "tool_choice": "required"})
		}),
		sized("bytes of tools", chatPath, 1, "the limit is", func(size int) body {
			return hi.with(body{"tool_choice": "none", "tools": []body{tool(0).with(body{"other": dense(3*mebibyte + size*mebibyte)})}})
		}),
		sized("bytes of template arguments", chatPath, 1, "the limit is", func(size int) body {
			return hi.with(body{"chat_template_kwargs": body{"other": slices.Repeat([]body{{}}, (3+size)*mebibyte/3-100)}})
		}),
		sized("choice strings", "", 4096, "limit of 4096", func(size int) body {
			return brief.with(body{"structured_outputs": body{"choice": listOf(size, func(i int) string { return fmt.Sprint(i, words(40)) })}})
		}),
		sized("text to cut", "", 4*mebibyte, "maximum context length", func(size int) body { return cut.with(body{"prompt": words(size)}) }),
		sized("text to tokenize", "/tokenize", 4*mebibyte, "the limit is", func(size int) body {
			return body{"prompt": strings.Repeat("~", size), "return_token_strs": true}
		}),
		sized("one word to tokenize", "/tokenize", 4*mebibyte, "the limit is", func(size int) body { return body{"prompt": strings.Repeat("e", size)} }),
		sized("ids to detokenize", "/detokenize", 1<<18, "limit of 262144", func(size int) body { return body{"tokens": tokens(1, size)} }),
		sized("a reply of logprobs", chatPath, 387, "not streamed", func(size int) body {
			return hi.with(body{"n": 128, "logprobs": true, "top_logprobs": 20, "max_tokens": size, "ignore_eos": true})
		}),
		sized("a reply of prompt logprobs", "", 24, "not streamed", func(size int) body {
			return completion(1, 2047, 1).with(body{"echo": true, "logprobs": 20, "prompt": slices.Repeat([][]int{tokens(1, 2047)}, size)})
		}),
		sized("a reply of echoes", chatPath, 63, "not streamed", func(size int) body {
			return cut.with(chatOf("assistant", words(mebibyte+1))).with(body{"echo": true, "n": size})
		}),
		{name: "streams that nobody reads", unread: 20 * time.Second, at: func(int) body {
			return completion(1, 10, 2000).with(body{"n": 128, "logprobs": 20, "stream": true})
		}},
		sized("bytes of a schema", "", 1, "the limit is", func(size int) body { return schema(body{"title": words(size*mebibyte - 200)}) }),
		sized("properties", "", 1000, "1000 properties", func(size int) body { return schema(body{"properties": membersOf(size, body{})}) }),
		sized("forms of a value", "", 512, "512 alternatives", func(size int) body {
			return schema(body{"anyOf": listOf(size, func(i int) body { return body{"const": i} })})
		}),
		{
			name: "states of a grammar", refusal: "too large", past: schema(body{"const": words(260_000)}),
			at: func(client int) body { return schema(body{"const": words(240_000 + client)}) },
		},
		{
			name: "states of a pattern", refusal: "too complex", past: schema(body{"pattern": "^[ab]*a[ab]{30}$"}),
			at: func(client int) body { return schema(body{"pattern": "^[ab]*a[ab]{13}$", "title": client}) },
		},
		{name: "an ambiguous output", refusal: "too ambiguous", failsLate: true, at: func(int) body { return ambiguous }},
		{name: "many ambiguous outputs", refusal: "too ambiguous", failsLate: true, at: func(int) body { return ambiguous.with(body{"n": 16}) }},
	}
	for i := range cases {
		cases[i].path = cmp.Or(cases[i].path, "/v1/completions")
	}
	return cases
}
