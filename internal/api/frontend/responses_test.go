package frontend

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/request"
)

const (
	flatTool = `"tools":[{"type":"function","name":"weather","description":"d","parameters":{"type":"object"}}]`
	// toolTurn is the prompt, in every dialect, after a turn that has called a tool.
	toolTurn = `weather(d)system:s;user:hi;assistant:[hm]Well.c1=weather{"in": "Köln"};toolc1:rain;>`
)

var itemIDs = regexp.MustCompile(`"(msg|rs|fc)_[A-Z2-7]{26}"`)

func (a answer) withoutItemIDs() answer {
	a.body = itemIDs.ReplaceAllString(a.body, `"$1"`)
	return a
}

// eventTypes lists a stream's events, and a run of equal ones once.
func (a answer) eventTypes() string {
	return strings.Trim(fmt.Sprint(slices.Compact(pick(a.value(), "*.type").([]any))), "[]")
}

func failingAt(position int, text string) *script {
	gen := says(text)
	gen.edit = func(_ context.Context, _ *request.Request, event *request.Event) error {
		if event.Position == position {
			return request.Errorf(request.KindUnavailable, "gone")
		}
		return nil
	}
	return gen
}

func TestAResponseIsTheSameStreamedOrNot(t *testing.T) {
	f := newToolFront(t, agentTemplate, agentOutput)
	const fields = `"input":"hi","request_id":"r","reasoning":{"summary":"auto"},` + flatTool
	whole := f.post(responsesPath, `{`+fields+`}`).withoutItemIDs()
	whole.expect("output.*.type", `["reasoning","message","function_call","function_call"]`)
	whole.expect("output.0.content.0.text", quoted(thought))
	whole.expect("output.0.summary.0.text", quoted(thought))
	whole.expect("output.1.content.0.text", `"Well."`)
	whole.expect("output.2.arguments", `"{\"in\": \"Köln\"}"`)
	whole.expect("status", `"completed"`)
	whole.expect("usage.output_tokens", fmt.Sprint(len(agentOutput)+1))

	stream := f.post(responsesPath, `{"stream":true,`+fields+`}`).withoutItemIDs()
	events := stream.value().([]any)
	equal(t, "the last event's response", pick(events[len(events)-1], "response"), whole.value())
	var done []any
	texts := make([]string, 4)
	for i, event := range events {
		equal[any](t, "sequence_number", pick(event, "sequence_number"), float64(i))
		switch kind := pick(event, "type").(string); {
		case kind == "response.output_item.done":
			done = append(done, pick(event, "item"))
		case strings.HasSuffix(kind, ".delta") && !strings.Contains(kind, "summary"):
			texts[int(pick(event, "output_index").(float64))] += pick(event, "delta").(string)
		}
	}
	equal[any](t, "the items that were done", done, pick(whole.value(), "output"))
	equal(t, "their deltas", texts, []string{thought, "Well.", `{"in": "Köln"}`, "{}"})
}

func TestAResponseThatEndsEarlySaysSo(t *testing.T) {
	const start = "response.created response.in_progress response.output_item.added response.content_part.added response.output_text.delta "
	cut := newFront(t, says("hello")).post(responsesPath, `{"input":"hi","stream":true,"max_output_tokens":2}`)
	equal(t, "events", cut.eventTypes(), start+"response.output_text.done response.content_part.done response.output_item.done response.incomplete")
	cut.expect("9.response.incomplete_details.reason", `"max_output_tokens"`)
	cut.expect("9.response.output.0.status", `"incomplete"`)

	broken := newFront(t, failingAt(1, "hello")).post(responsesPath, `{"input":"hi","stream":true}`)
	equal(t, "events", broken.eventTypes(), start+"response.failed error")
	broken.expect("5.response.error", `{"code":"server_error","message":"gone"}`)
	broken.expect("6.error.message", `"gone"`)
	broken.expect("6.sequence_number", "6")
}

func TestItemsMakeThePromptOfAChat(t *testing.T) {
	f := newToolFront(t, agentTemplate, "")
	f.post(chatPath, `{"tools":[{"function":{"name":"weather","description":"d"}}],"messages":[{"role":"system","content":"s"},{"role":"user","content":"hi"},
		{"role":"assistant","reasoning":"hm","content":"Well.","tool_calls":[{"id":"c1","function":{"name":"weather","arguments":"{\"in\":\"Köln\"}"}}]},
		{"role":"tool","tool_call_id":"c1","content":"rain"}]}`)
	equal(t, "a chat's prompt", f.prompt(), toolTurn)
	for _, reasoning := range []string{
		`"content":[{"type":"reasoning_text","text":"hm"}],"summary":[{"type":"summary_text","text":"other"}]`,
		`"summary":[{"type":"summary_text","text":"hm"}],"encrypted_content":"gAAAA"`,
		`"encrypted_content":"baton1:aG0=","content":null`,
	} {
		f.post(responsesPath, `{"instructions":"s",`+flatTool+`,"input":[{"role":"user","content":[{"type":"input_text","text":"hi"}]},
			{"type":"reasoning",`+reasoning+`},{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Well."}]},
			{"type":"function_call","call_id":"c1","name":"weather","arguments":"{\"in\":\"Köln\"}"},
			{"type":"function_call_output","call_id":"c1","output":"rain"}]}`).expect("error", "null")
		equal(t, reasoning, f.prompt(), toolTurn)
	}
}

func TestAnItemCanBeSentBackAsItsID(t *testing.T) {
	f := newToolFront(t, agentTemplate, agentOutput)
	again := func(first answer, byID bool) answer {
		items := pick(first.value(), "output").([]any)
		for i := 0; i < len(items) && byID; i++ {
			items[i] = map[string]any{"type": "item_reference", "id": pick(items[i], "id")}
		}
		input, _ := json.Marshal(items)
		return f.post(responsesPath, fmt.Sprintf(`{"input":%s,%s}`, input, flatTool))
	}
	first := f.post(responsesPath, `{"input":"hi",`+flatTool+`}`)
	again(first, false).expect("error", "null")
	want := f.prompt()
	again(first, true).expect("error", "null")
	equal(t, "the prompt", f.prompt(), want)

	unstored := f.post(responsesPath, `{"input":"hi","store":false}`)
	unstored.expect("output.0.encrypted_content", quoted("baton1:"+base64.StdEncoding.EncodeToString([]byte(thought))))
	again(unstored, true).expect("error.param", `"input[0].id"`)
}

func TestItemsThatAreSentAsIDsWaitForMemoryAsTheirTextWould(t *testing.T) {
	mux := http.NewServeMux()
	f := newFront(t, says("x"), func(s *server) { s.register(mux) })
	reference := fmt.Sprintf(`{"id":%q}`, pick(f.post(responsesPath, `{"input":"hi"}`).value(), "output.0.id"))
	// A client that has left gets no turn, so only a request that needs none is read.
	left, leave := context.WithCancel(t.Context())
	leave()
	for items, want := range map[int]int{1: http.StatusBadRequest, 200: http.StatusServiceUnavailable} {
		body := `{"n":2,"input":[` + strings.Join(slices.Repeat([]string{reference}, items), ",") + `]}`
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, httptest.NewRequestWithContext(left, http.MethodPost, responsesPath, strings.NewReader(body)))
		equal(t, fmt.Sprint(items, " items"), reply.Code, want)
	}
}

func TestAFunctionKeepsItsNamespace(t *testing.T) {
	f := newToolFront(t, agentTemplate, call("fs__read", "{}"))
	a := f.post(responsesPath, `{"tools":[{"type":"namespace","name":"fs","description":"Files.","tools":[{"type":"function","name":"read","description":"d"}]}],
		"input":[{"type":"function_call","namespace":"fs","name":"read","call_id":"c","arguments":"{}"}]}`)
	equal(t, "the prompt", f.prompt(), "fs__read(Files.\nd)assistant:c=fs__read{};>")
	a.expect("output.0.namespace", `"fs"`)
	a.expect("output.0.name", `"read"`)
}

func TestResponsesRefuseWhatTheyCannotHonour(t *testing.T) {
	f := newToolFront(t, agentTemplate, "")
	for fields, param := range map[string]string{
		`"previous_response_id":"resp_1"`:                              "previous_response_id",
		`"conversation":"c"`:                                           "conversation",
		`"background":true`:                                            "background",
		`"truncation":"auto"`:                                          "truncation",
		`"include":["message.output_text.logprobs"]`:                   "include",
		`"tools":[{"type":"web_search"}]`:                              "tools[0].type",
		`"tool_choice":{"type":"file_search"}`:                         "tool_choice.type",
		`"input":null`:                                                 "input",
		`"input":[]`:                                                   "input",
		`"input":[{"type":"web_search_call"}]`:                         "input[0].type",
		`"input":[{"role":"user","content":[{"type":"input_image"}]}]`: "input[0].content[0].type",
		`"text":{"format":{"type":"json_schema"}}`:                     "text.format.schema",
	} {
		a := f.post(responsesPath, `{"input":"hi",`+fields+`}`)
		equal(t, fields, []any{a.status, pick(a.value(), "error.param"), pick(a.value(), "error.type")}, []any{http.StatusBadRequest, param, "invalid_request_error"})
	}
	f.post(responsesPath, `{"input":"hi","max_output_tokens":5000}`).expect("error.code", `"context_length_exceeded"`)
	equal(t, "requests that reached the generator", len(f.gen.streams), 0)
}

func TestAModelHasItsOwnCard(t *testing.T) {
	f := newFront(t, says(""))
	f.model.Names = []string{"org/tiny", "alias"}
	for _, path := range []string{"org/tiny", "org%2Ftiny"} {
		f.do(http.MethodGet, "/v1/models/"+path, nil).expect("id", `"org/tiny"`)
	}
	f.do(http.MethodGet, "/v1/models/other", nil).refused(404, "model", "alias")
}
