package workload

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

const (
	mooncake = `{"timestamp": 1000, "input_length": 600, "output_length": 5, "hash_ids": [1, 2]}
{"timestamp": 2500, "input_length": 20, "output_length": 7, "hash_ids": [1.0]}
`
	azure = "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.6805900,600,5\n2023-11-16 18:15:48.1805900,20,7\n"
	chats = `[
{"conversations": [{"from": "gpt", "value": "a greeting"}, {"from": "human", "value": "sixteen bytes .."}, {"from": "gpt", "value": "twenty bytes, these."},
  {"from": "human", "value": "twenty bytes, again."}, {"from": "gpt", "value": "sixteen bytes .."}]},
{"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "too short a question"}]}
]`
)

func describe(w Workload) (text string) {
	for _, c := range w.Conversations {
		text += fmt.Sprint(c.Due)
		for _, turn := range c.Turns {
			if turn.Delay > 0 {
				text += fmt.Sprint(" +", turn.Delay)
			}
			text += fmt.Sprintf(" %d>%d", turn.PromptTokens(), turn.OutputTokens)
		}
		text += ";"
	}
	return text
}

func TestTracesAreReadAsPeopleSaveThem(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(azure, ",", "\t"))
	for name, file := range map[string]string{
		"mooncake": mooncake, "azure": azure, "UTF-16 with tabs": wide,
		"BOM, CRLF and blank lines": "\ufeff" + strings.ReplaceAll(mooncake, "\n", "\r\n\r\n"),
		"an array":                  "[" + strings.Replace(mooncake, "\n", ",", 1) + "]",
		"old Mac lines":             strings.ReplaceAll(azure, "\n", "\r"),
		"a spreadsheet's":           "My trace;;\n;;\n\"Generated Tokens\"; Context Tokens;Timestamp\n7;20.0;1,5\n;;\n# by hand\n5;\"6.00E+02\";0\n0;9;3\n",
		"Mooncake's names alone":    "timestamp,input_length,output_length\n0,600,5\n1.5,20,7",
		"zones":                     "timestamp,prompt_tokens,completion_tokens\n2024-05-10T00:00:00Z,600,5\n2024-05-10 02:00:01.5+02:00,20,7",
	} {
		if w, err := (Spec{}).parse([]byte(file)); err != nil || describe(w) != "0s 600>5;1.5s 20>7;" {
			t.Errorf("%s: %s, %v", name, describe(w), err)
		}
	}
}

// The files are as AIPerf 0.13 and `vllm bench serve` define them.
func TestOtherToolsTracesAreRead(t *testing.T) {
	const burst = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n5,ChatGPT,472,18,490,Conversation log\n45,GPT-4,600,5,605,API log\n46,GPT-4,9,0,9,API log\n"
	path := filepath.Join(t.TempDir(), "trace")
	for _, c := range []struct{ file, args, want string }{
		{"timestamp,input_tokens,output_tokens\n0,600,5\n1.5,20,7", "", "0s 600>5;1.5s 20>7;"},
		{"timestamp;input_length\n0;600\n1.5;20", "--output-len 3", "0s 600>3;1.5s 20>3;"},
		{mooncake + `{"timestamp": 3000, "input_length": 10}`, "--output-len 3 --dataset-name mooncake_trace", "0s 600>3;1.5s 20>3;2s 10>3;"},
		{`{"input_length": 10, "output_length": 4}` + "\n" + `{"text_input": "eight\u0020by", "output_length": 2}`, "", "0s 10>4;0s 2>2;"},
		{`{"chat_id": 1, "timestamp": 61, "input_length": 521, "output_length": 132, "hash_ids": [1]}
		  {"chat_id": 2, "timestamp": 62.5, "input_length": 400, "output_length": 80, "hash_ids": [1]}`, "", "0s 521>132;1.5s 400>80;"},
		{`{"session_id": "a", "timestamp": 0, "input_length": 9, "output_length": 1}
		  {"session_id": "b", "timestamp": 5, "input_length": 8, "output_length": 2}
		  {"session_id": "a", "delay": 250, "input_length": 7, "output_length": 3}`, "--dataset-name mooncake --num-prompts 1", "0s 9>1 +250ms 7>3;"},
		{burst, "--dataset-name burstgpt --num-prompts 2", "0s 600>5;0s 600>5;"},
		{burst, "--dataset-name burst_gpt_trace", "0s 472>18;40s 600>5;"},
		{"t,n1,n2,input_length\n0,600,5,1\n1.5,20,7,1", "--timed-trace-label-timestamp t --timed-trace-label-input-length n1 --timed-trace-label-output-length n2", "0s 600>5;1.5s 20>7;"},
	} {
		var f Flags
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.Register(flags)
		if err := errors.Join(os.WriteFile(path, []byte(c.file), 0o600), flags.Parse(append(strings.Fields(c.args), "--dataset-path", path))); err != nil {
			t.Fatal(err)
		}
		if w, _, err := f.Build(nil); err != nil || describe(w) != c.want {
			t.Errorf("%s with %q: got %s, %v; want %s", c.file, c.args, describe(w), err, c.want)
		}
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	for file, want := range map[string]string{
		mooncake + "\n" + `{"timestamp": 3, "input_length": -1, "output_length": 1}`: `line 4: the input length must be`,
		mooncake + `{"timestamp": 3, "input_length": 1}`:                             "line 3: the output length is missing",
		mooncake + `{"timestamp": 3, "input_le`:                                      "line 3: the file ends",
		mooncake + "}" + mooncake:                                                    "line 3: not valid JSON",
		mooncake + "[1]":                                                             "line 3: expected a JSON object",
		"title\n" + azure + "\n2023-11-16 18:15:49,1.024,1":                          `line 6: the input length must be`,
		azure + "2023-11-16 18:15:49,1,024,1":                                        "line 4: the row has 4 values",
		azure + "01/02/2024 10:00:00,1,1":                                            "line 4: the timestamp must be",
		azure + "5,1,1":                                                              "line 4: the timestamp \"5\" is not within",
		azure + ",1,1":                                                               "line 4: the timestamp is missing",
		azure + "#N/A,1,1":                                                           "line 4: the timestamp must be",
		"// mine\n" + mooncake:                                                       "line 1: JSON Lines cannot have other text",
		"timestamp,size,output_length\n1,2,3":                                        `line 1: the input length is missing: there is no "input_length"`,
		"timestamp,input_length\n1,2":                                                `line 2: the output length is missing: there is no "output_length"; --output-len`,
		"input_length,input_tokens,output_length\n1,2,3":                             `line 2: "input_length" and "input_tokens" have the same meaning`,
		`{"input_length": 1, "output_length": 1}` + "\n" + mooncake:                  "line 2: this row has a timestamp and the first has none",
		"PAR1\x15\x04":                                                               "Parquet",
		"a,b\n1,2":                                                                   "line 1: expected JSON Lines, or CSV",
		"input_length,output_length\n":                                               "no requests",
		strings.Replace(chats, `"hi"`, "7", 1):                                       "line 4: Messages.Content cannot be a JSON number",
		strings.TrimSuffix(chats, "]"):                                               "line 5: not valid JSON",
	} {
		if _, err := (Spec{Turns: 1}).parse([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestATraceKeepsItsPrefixesAndItsBursts(t *testing.T) {
	w, _ := Spec{}.parse([]byte(mooncake))
	first, second := w.Conversations[0].Turns[0].Prompt, w.Conversations[1].Turns[0].Prompt
	if first[0].Seed != second[0].Seed || first[0].Tokens != 512 || first[1].Seed == first[0].Seed {
		t.Errorf("the prompts are %v and %v", first, second)
	}
	for rate, want := range map[float64]string{math.Inf(1): "0s 600>5;1.5s 20>7;", 4: "0s 600>5;500ms 20>7;"} {
		if got := describe(w.Paced(Arrivals{Rate: rate, Burstiness: 1})); got != want {
			t.Errorf("at %v: %s, want %s", rate, got, want)
		}
	}
}

func TestShareGPT(t *testing.T) {
	w, err := Spec{Count: 2, Turns: 3}.parse([]byte(chats))
	if err != nil || describe(w) != "0s 4>5 5>4;0s 4>5 5>4;" || len(w.Notes) != 3 {
		t.Errorf("%s, %q, %v", describe(w), w.Notes, err)
	}
}

func FuzzFile(f *testing.F) {
	for _, file := range []string{mooncake, azure, chats} {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		w, err := Spec{Count: 5, Turns: 1}.parse(file)
		if err != nil {
			return
		}
		for i, c := range w.Conversations {
			if c.Due < w.Conversations[max(0, i-1)].Due || c.Due < 0 || c.Turns[0].PromptTokens() < 1 || c.Turns[0].OutputTokens < 1 {
				t.Errorf("read %s", describe(w))
			}
		}
	})
}
