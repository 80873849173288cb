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
	"github.com/baton-serving/baton/bench/internal/summary"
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
	harness.LayoutMain("agreement", func(ctx context.Context, setup harness.Setup, host layout.Host) error {
		dir, err := worker.Locate(ctx, worker.ModelConfig{Name: host.Model, Progress: os.Stderr})
		if err != nil {
			return err
		}
		if err := host.Run(ctx, layout.Layout{Prefill: 1, Decode: 1}, func(ctx context.Context, c layout.Cluster) error {
			shared := slices.Concat(strings.Fields(`bench serve --dataset-name random --random-input-len 96 --random-output-len 64
				--max-concurrency 1 --num-warmups 0 --percentile-metrics ttft,tpot,itl,e2el --metric-percentiles 90,99 --disable-tqdm --save-result`),
				[]string{"--base-url", c.BaseURL, "--model", c.Model, "--tokenizer", dir, "--num-prompts", strconv.Itoa(*prompts), "--result-dir", setup.Dir})
			command := func(program, name string) *exec.Cmd {
				return exec.CommandContext(ctx, program, append(slices.Clone(shared), "--result-filename", resultName(name))...)
			}
			return together(command(*vllm, "vllm"), command(setup.Baton, "baton"))
		}); err != nil {
			return err
		}
		var ours, theirs map[string]any
		if err := cmp.Or(harness.ReadJSON(setup.Path(resultName("baton")), &ours), harness.ReadJSON(setup.Path(resultName("vllm")), &theirs)); err != nil {
			return err
		}
		table, verdict := compare(ours, theirs)
		return cmp.Or(setup.Publish("agreement", host.Model, table), verdict)
	})
}

func resultName(client string) string { return "agreement-" + client + ".json" }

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
	err = theirs.Wait()
	if ourErr == nil {
		ourErr = ours.Wait()
	}
	return errors.Join(err, ourErr)
}

func compare(ours, theirs map[string]any) (table summary.Table, verdict error) {
	var apart []string
	table.Columns = []summary.Column{
		{Label: "Key", Format: "`%s`"}, {Label: "`baton bench`", Format: "%.5g"}, {Label: "`vllm bench serve`", Format: "%.5g"},
		{Label: "Difference", Unit: "%", Format: "%+.1f"},
	}
	for _, key := range compared {
		our, _ := ours[key].(float64)
		their, _ := theirs[key].(float64)
		table.Add(key, our, their, 100*(our/their-1))
		if !(math.Abs(our/their-1) <= tolerance) { // a key that is missing fails too
			apart = append(apart, key)
		}
	}
	if apart != nil {
		verdict = fmt.Errorf("more than %v%% apart: %s", 100*tolerance, strings.Join(apart, ", "))
	}
	return table, verdict
}
