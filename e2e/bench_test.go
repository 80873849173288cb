package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestBenchMeasuresACluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, setup{}, setup{})
	bench := []string{"bench", "serve", "--base-url", "http://" + c.proxy.HTTP}
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"trace.csv": "timestamp,input_length,output_length\r\n0,40,3\r\n10,9999,3\r\n"})
	for _, run := range []struct {
		flags string
		want  map[string]any
	}{
		{
			"--num-prompts 4 --random-prefix-len 32 --random-input-len 20 --random-output-len 5 --max-concurrency 1 --goodput ttft:90000 tpot:90000 --metadata a=1 b=2",
			map[string]any{
				"format_version": 1.0, "completed": 4.0, "total_input_tokens": 208.0, "total_cached_tokens": 96.0, "total_output_tokens": 20.0,
				"attainment": 1.0, "goodput_targets": "ttft:90000 tpot:90000", "b": "2", "request_rate": "inf",
			},
		},
		{"--backend openai-chat --num-prompts 2 --turns 2 --input-len 9 --output-len 4 --request-rate 50", map[string]any{"completed": 4.0, "total_output_tokens": 16.0}},
		{"--token-ids --dataset-path " + filepath.Join(dir, "trace.csv"), map[string]any{"completed": 1.0, "failed": 1.0, "total_input_tokens": 40.0}},
	} {
		keys := setup{}.runJSON(t, slices.Concat(bench, strings.Fields(run.flags))...)
		for key, want := range run.want {
			if keys[key] != want {
				t.Errorf("%s: %s = %v, want %v", run.flags, key, keys[key], want)
			}
		}
	}
	c.decode.awaitTransfers(9, "ok")
	if _, stderr, err := (setup{}).run(t, append(bench, "--num-prompts", "1", "--input-len", "9999")...); err == nil || !strings.Contains(stderr, "maximum context length") {
		t.Errorf("a run with no success ended with %v: %s", err, stderr)
	}
}
