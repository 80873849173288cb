// Command agreement checks `baton bench` against `vllm bench serve`. Both send the same
// load to one cluster at the same time, so that a drift in the host's speed falls on
// both. It fails if a figure differs by more than 5%.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/bench/internal/harness"
	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/plan/layout"
	"github.com/baton-serving/baton/internal/worker"
)

const (
	tolerance = 0.05
	// startLine is what vLLM prints, long after it was started, as it begins to send.
	startLine = "Starting main benchmark run"
)

var compared = []string{
	"completed", "total_input_tokens", "total_output_tokens", "request_throughput", "output_throughput",
	"median_ttft_ms", "median_tpot_ms", "median_itl_ms", "mean_itl_ms", "p90_itl_ms", "p99_itl_ms",
	"median_e2el_ms", "mean_e2el_ms",
}

func main() {
	vllm := pflag.String("vllm", "vllm", "the vllm program")
	prompts := pflag.Int("num-prompts", 120, "requests of each client")
	harness.Main("agreement", func(ctx context.Context, setup harness.Setup) error {
		dir, err := worker.Locate(ctx, worker.ModelConfig{Name: setup.Model, Progress: os.Stderr})
		if err != nil {
			return err
		}
		if err := setup.Run(ctx, layout.Layout{Prefill: 1, Decode: 1}, func(ctx context.Context, c layout.Cluster) error {
			shared := slices.Concat(strings.Fields(`bench serve --dataset-name random --random-input-len 96 --random-output-len 64
				--max-concurrency 1 --num-warmups 0 --percentile-metrics ttft,tpot,itl,e2el --metric-percentiles 90,99 --disable-tqdm --save-result`),
				[]string{"--base-url", c.BaseURL, "--model", c.Model, "--tokenizer", dir, "--num-prompts", strconv.Itoa(*prompts), "--result-dir", setup.Dir})
			command := func(program, name string) *exec.Cmd {
				return exec.CommandContext(ctx, program, append(slices.Clone(shared), "--result-filename", resultName(name))...)
			}
			return together(command(*vllm, "vllm"), command(setup.Program, "baton"))
		}); err != nil {
			return err
		}
		ours, ourErr := readResult(setup, "baton")
		theirs, theirErr := readResult(setup, "vllm")
		if err := cmp.Or(ourErr, theirErr); err != nil {
			return err
		}
		table, verdict := compare(ours, theirs)
		return cmp.Or(setup.Publish("agreement.md", table), verdict)
	})
}

func resultName(client string) string { return "agreement-" + client + ".json" }

func readResult(setup harness.Setup, client string) (keys map[string]any, err error) {
	path := setup.Path(resultName(client))
	data, err := os.ReadFile(path)
	if err == nil {
		err = jsonfile.Decode(path, data, &keys)
	}
	return keys, err
}

// together starts ours when theirs begins to send, and waits for both.
func together(theirs, ours *exec.Cmd) error {
	theirs.Env, theirs.Stderr, ours.Stderr = append(os.Environ(), "PYTHONUNBUFFERED=1", "VLLM_NO_USAGE_STATS=1"), os.Stderr, os.Stderr
	output, err := theirs.StdoutPipe()
	if err == nil {
		err = theirs.Start()
	}
	if err != nil {
		return err
	}
	ourErr := errors.New("vllm never began to send")
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), startLine) {
			ourErr = ours.Start()
		}
	}
	if err = theirs.Wait(); ourErr == nil {
		ourErr = ours.Wait()
	}
	return errors.Join(err, ourErr)
}

func compare(ours, theirs map[string]any) (table string, verdict error) {
	var apart []string
	table = "| Key | `baton bench` | `vllm bench serve` | Difference |\n|---|--:|--:|--:|\n"
	for _, key := range compared {
		our, _ := ours[key].(float64)
		their, _ := theirs[key].(float64)
		table += fmt.Sprintf("| `%s` | %.5g | %.5g | %+.1f%% |\n", key, our, their, 100*(our/their-1))
		if !(math.Abs(our/their-1) <= tolerance) { // a key that is missing fails too
			apart = append(apart, key)
		}
	}
	if apart != nil {
		verdict = fmt.Errorf("more than %v%% apart: %s", 100*tolerance, strings.Join(apart, ", "))
	}
	return table, verdict
}
