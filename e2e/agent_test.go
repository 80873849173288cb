package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/baton-serving/baton/internal/testkit/scriptedmodel"
)

const inOslo = `{"city": "Oslo"}`

var (
	oneCity    = body{"properties": body{"city": body{"type": "string"}}, "required": []string{"city"}}
	forecast   = body{"type": "object", "properties": body{"city": body{"type": "string"}, "sky": body{"type": "string"}}, "required": []string{"city", "sky"}}
	askWeather = turn{question: "Rain in Oslo?", tool: oneCity}
)

func scripted(t *testing.T) setup {
	t.Helper()
	folder := t.TempDir()
	if err := scriptedmodel.Write(folder); err != nil {
		t.Fatal(err)
	}
	return setup{model: folder}
}

func (t turn) edited(edit func(*turn)) turn {
	edit(&t)
	return t
}

func (d dialect) mustAsk(p *process, t turn) said {
	p.t.Helper()
	got, err := d.ask(p, t, false)
	if err != nil {
		p.t.Fatalf("%s: %v", d.name, err)
	}
	return got
}

func TestAnAgentGetsTheSameAnswerInEveryDialectSplitOrNot(t *testing.T) {
	t.Parallel()
	model := scripted(t)
	worker, c := model.worker(t), startCluster(t, model, model, "--fallback=false")
	lookedUp := dialects[0].mustAsk(worker, askWeather)
	withResult := askWeather.edited(func(t *turn) { t.earlier, t.result = &lookedUp, "sleet" })
	const (
		considered = "I could write " + scriptedmodel.Decoy + " here, but the user means another city."
		answered   = "The tool answered."
	)
	// ReasoningTokens counts the two tags.
	call := said{Reasoning: considered, ReasoningTokens: 10, Tool: toolName, Arguments: inOslo}
	announcedCall := call
	announcedCall.Content = scriptedmodel.Preamble

	for name, test := range map[string]struct {
		turn turn
		want said
	}{
		"a call":                      {askWeather, announcedCall},
		"a strict call":               {askWeather.edited(func(t *turn) { t.strict = true }), announcedCall},
		"a forced call":               {askWeather.edited(func(t *turn) { t.forced = true }), call},
		"a call in place of a schema": {askWeather.edited(func(t *turn) { t.schema = forecast }), call},
		"a result":                    {withResult, said{Reasoning: answered, ReasoningTokens: 5, Content: scriptedmodel.Answer}},
		"a result and a schema": {
			withResult.edited(func(t *turn) { t.schema = forecast }),
			said{Reasoning: answered, ReasoningTokens: 5, Content: `{"city": "Oslo", "sky": "sleet"}`},
		},
		"a budget that ends inside the decoy": {
			askWeather.edited(func(t *turn) { t.budget = 3 }),
			said{Reasoning: `I could write <tool_call>{"name": "weather", "arguments": `, ReasoningTokens: 5, Content: scriptedmodel.Preamble, Tool: toolName, Arguments: inOslo},
		},
		"a budget and a schema that the model does not know": {
			turn{question: "Rain?", budget: 2, schema: body{"properties": body{"wind": body{"type": "string"}}, "required": []string{"wind"}, "type": "object", "additionalProperties": false}},
			said{Reasoning: "Nothing tells", ReasoningTokens: 4, Content: `{"wind":""}`},
		},
	} {
		reference, imported := dialects[0].mustAsk(worker, test.turn), c.decode.promptTokens("transfer")
		lenient := cmp.Options{cmpopts.IgnoreFields(said{}, "PromptTokens", "OutputTokens"), cmpopts.AcyclicTransformer("trim", strings.TrimSpace)}
		if diff := cmp.Diff(test.want, reference, lenient); diff != "" || reference.OutputTokens <= reference.ReasoningTokens {
			t.Errorf("%s: %+v (-want +got):\n%s", name, reference, diff)
		}
		for _, d := range dialects {
			for _, p := range []*process{worker, c.proxy} {
				for _, stream := range []bool{false, true} {
					got, err := d.ask(p, test.turn, stream)
					if diff := cmp.Diff(reference, got); err != nil || diff != "" {
						t.Errorf("%s, %s, stream %t, %.5s: error %v (-want +got):\n%s", name, d.name, stream, p.Name, err, diff)
					}
				}
			}
		}
		if c.decode.promptTokens("transfer") == imported {
			t.Errorf("%s: no KV moved", name)
		}
	}
	awaitClean(worker, c.prefill, c.decode)
}

func TestAnAgentsStreamOutlivesItsDecodeWorker(t *testing.T) {
	t.Parallel()
	model := scripted(t).holdable()
	proxy := model.proxy(t)
	survivor := model.join(proxy, "prefill")
	reference, strict := model.worker(t), askWeather.edited(func(t *turn) { t.strict = true })
	promptTokens := dialects[0].mustAsk(reference, strict).PromptTokens
	kills := 0.0
	for _, place := range []struct {
		name string
		// tokens is how many the worker has room for, which is enough for reached and for no later part.
		tokens  int
		reached func(said) bool
	}{
		{"in the decoy", 4, func(s said) bool { return strings.Contains(s.Reasoning, "<tool_call>") }},
		{"in the arguments", 19, func(s said) bool { return strings.Contains(s.Arguments, "city") }},
	} {
		// Each "?" is one token.
		request := strict.edited(func(t *turn) { t.question += strings.Repeat("?", heldLength+1-place.tokens-promptTokens) })
		want := dialects[0].mustAsk(reference, request)
		for _, d := range dialects {
			name := fmt.Sprint(d.name, " ", place.name)
			decode := model.join(proxy, "decode")
			proxy.awaitWorkers(survivor, decode)
			decode.hold()
			running := d.open(proxy, request, true)
			for !place.reached(d.soFar(running.reply)) {
				if !running.next() {
					t.Fatalf("%s: the stream ended early: %v", name, running.failure())
				}
			}
			decode.kill()
			got, err := d.finish(running)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("%s: error %v (-want +got):\n%s", name, err, diff)
			}
			kills++
			proxy.awaitMetric(kills, "baton_proxy_retries_total")
		}
	}
}

// The scripted model would show nothing about a hand-off if it did not read its KV.
func TestTheScriptedModelsLogprobsDependOnItsWholePrompt(t *testing.T) {
	t.Parallel()
	worker, options := scripted(t).worker(t), body{"max_tokens": 1, "logprobs": true, "top_logprobs": 2}
	one, other := worker.mustPost(chatOf("user", "Rain?").with(options)), worker.mustPost(chatOf("user", "Pain?").with(options))
	if one.differsFrom(other) == nil {
		t.Error("two prompts give the same logprobs")
	}
}
