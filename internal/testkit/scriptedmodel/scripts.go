package scriptedmodel

import (
	"slices"
	"strings"
)

// What the model says.
const (
	Decoy    = `<tool_call>{"name": "weather", "arguments": {"city": "Lima"}}</tool_call>`
	Preamble = "Let me look."
	Answer   = "Oslo has sleet."
	Guess    = "I cannot see the sky."
)

// A script is what the model says in one case. Each string is one token, of two bytes or
// more. It stands once in its script, since a token alone decides which comes next.
type script struct {
	// cue is the token with which the template picks the script.
	cue     string
	thought []string
	// The model goes on with the first of these that is not empty and that its grammar allows.
	prose, call, value []string
}

func allScripts() []script {
	lookUp := callOf("weather", `{"city": `, `"Oslo"}`)
	scripts := []script{{
		cue: "<|look up|>",
		// The tags of the decoy are parts of other tokens, since the call needs their own.
		thought: []string{"\nI could", " write " + Decoy[:20], Decoy[20:44], Decoy[44:] + " here,", " but the user", " means", " another", " city.\n"},
		prose:   slices.Concat(words(Preamble+"\n"), lookUp),
		call:    lookUp,
	}}
	for _, known := range []struct{ sky, thought, prose string }{
		{"sleet", "\nThe tool answered.\n", Answer},
		{"unknown", "\nNothing tells me about it.\n", Guess},
	} {
		thought, forecast := words(known.thought), []string{`{"city": `, `"Oslo", `, `"sky": `, `"` + known.sky + `"}`}
		scripts = append(scripts, script{cue: "<|" + known.sky + "|>", thought: thought, prose: words(known.prose), value: forecast})
		for _, tool := range []string{"final_result", "Forecast"} {
			scripts = append(scripts, script{cue: "<|" + known.sky + " " + tool + "|>", thought: thought, call: callOf(tool, forecast...)})
		}
	}
	return scripts
}

func words(text string) []string { return strings.SplitAfter(text, " ") }

func callOf(tool string, arguments ...string) []string {
	return slices.Concat([]string{"<tool_call>", "\n{\"name\": \"", tool, `", "arguments": `}, arguments, []string{"}\n", "</tool_call>"})
}

// A step lets one token follow another. Of the steps that a grammar allows, the one with the lowest rank is taken.
type step struct {
	from, to string
	rank     int
}

func (s script) steps() []step {
	var steps []step
	for rank, ending := range [][]string{s.prose, s.call, s.value} {
		if len(ending) > 0 {
			// A grammar may have no room for the gap.
			steps = append(steps, step{gap, ending[0], rank}, step{endOfThought, ending[0], rank + 1})
		}
	}
	opening := slices.Concat([]string{startOfAnswer, "<think>"}, s.thought, []string{endOfThought, gap})
	for _, run := range [][]string{opening, s.prose, s.call, s.value} {
		for i := 1; i < len(run); i++ {
			steps = append(steps, step{from: run[i-1], to: run[i]})
		}
	}
	return steps
}
