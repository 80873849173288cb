package frontend

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// cutAtStop is the plain rule: read byte by byte until the text ends in a stop
// string. It also returns how many bytes that took.
func cutAtStop(text string, stops []string, include bool) (kept string, read int) {
	for read = 1; read <= len(text); read++ {
		longest := 0
		for _, stop := range stops {
			if strings.HasSuffix(text[:read], stop) {
				longest = max(longest, len(stop))
			}
		}
		if longest > 0 && include {
			return text[:read], read
		} else if longest > 0 {
			return text[:read-longest], read
		}
	}
	return text, len(text)
}

func TestStopStringsStreamedAndPlain(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	word := func(most int) string {
		var text strings.Builder
		for range 1 + rng.IntN(most) {
			text.WriteString([]string{"a", "b", "ab", "é", "è", "🙂"}[rng.IntN(6)])
		}
		return text.String()
	}
	f := newFront(t, &script{})
	for range 200 {
		text, stops, include := word(16), []string{word(2), word(3), word(4)}[rng.IntN(3):], rng.IntN(3) == 0
		want, read := cutAtStop(text, stops, include)
		f.gen.output = f.model.Text.Tokenizer.Encode(text, false)
		tokens := 0
		for ; read > 0; tokens++ {
			read -= len(f.model.Text.TokenBytes(f.gen.output[tokens]))
		}
		stopsJSON, _ := json.Marshal(stops)
		fields := fmt.Sprintf(`"prompt":[1],"max_tokens":%d,"stop":%s,"include_stop_str_in_output":%t`, len(f.gen.output), stopsJSON, include)

		plain := f.post(completionsPath, `{`+fields+`}`).value()
		equal(t, text+" with "+fields, []any{pick(plain, "choices.0.text"), pick(plain, "usage.completion_tokens")}, []any{want, float64(tokens)})

		// A chunk that split a character would arrive as U+FFFD and spoil the sum.
		chunks := f.post(completionsPath, `{"stream":true,`+fields+`}`).value().([]any)
		var streamed strings.Builder
		for _, chunk := range chunks {
			streamed.WriteString(pick(chunk, "choices.0.text").(string))
		}
		equal(t, text+" streamed with "+fields,
			[]any{streamed.String(), len(chunks), pick(chunks[len(chunks)-1], "choices.0.finish_reason")},
			[]any{want, tokens, pick(plain, "choices.0.finish_reason")})
	}
}

func TestOnlyPossibleStopsAreHeldBack(t *testing.T) {
	newFront(t, says("xENxEND!")).post(completionsPath, `{"prompt":[1],"stream":true,"stop":"END"}`).
		expect("*.choices.0.text", `["x","","","ENx","","",""]`)
}

func TestStopStringsSeeTheSpecialTokensThatTheySpell(t *testing.T) {
	f := newFront(t, &script{output: []int32{'a', tokenBOS, 'b', tokenBOS, 'c', tokenBOS}})
	for fields, want := range map[string]string{
		`"stop":"<s>"`: `["a", "<s>"]`,
		`"stop":"<s>","include_stop_str_in_output":true`: `["a<s>", "<s>"]`,
		`"stop":"<s>","min_tokens":3`:                    `["ab", "<s>"]`,
		`"stop":"<s>c"`:                                  `["ab", "<s>c"]`,
		`"stop":"b<s>"`:                                  `["a", "b<s>"]`,
		`"stop":"<s>x"`:                                  `["abc", null]`,
		`"stop":"s>"`:                                    `["abc", null]`,
		`"stop":"bc"`:                                    `["a", "bc"]`,
	} {
		choice := pick(f.post(completionsPath, `{"prompt":[1],"max_tokens":6,`+fields+`}`).value(), "choices.0")
		equal(t, fields, any([]any{pick(choice, "text"), pick(choice, "stop_reason")}), decode(t, want))
	}
}
