package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/internal/model"
)

// forwardShare finds the forward pass in pprof's table, whose columns are flat, flat%, sum%, cum, cum% and name.
// The name comes from the function itself, so that renaming it cannot break this unnoticed.
var forwardShare = regexp.MustCompile(`(?m) ([\d.]+)% +` + regexp.QuoteMeta(runtime.FuncForPC(reflect.ValueOf((*model.Model).Launch).Pointer()).Name()) + `$`)

// overhead measures the share of a decoding worker's CPU time that is not the model's.
func (b *bench) overhead(ctx context.Context) ([]comparison.Row, error) {
	var names []string
	var sides []side
	for _, load := range []struct {
		name            string
		streams, tokens int
	}{{"1 stream", 1, 256}, {"16 streams", 16, 64}} {
		for _, draw := range []struct {
			name              string
			temperature, topP float64
		}{{"greedy", 0, 1}, {"top-p 0.9", 1, 0.9}} {
			request := sampledCompletion(b.model, "Once upon a time", load.tokens, draw.temperature, draw.topP)
			names = append(names, fmt.Sprintf("Scheduling, sampling and serving: %s, %s", load.name, draw.name))
			sides = append(sides, func() (figures, error) { return b.profileDecode(ctx, request, load.streams) })
		}
	}
	all, err := b.alternate(sides...)
	if err != nil {
		return nil, err
	}
	rows := make([]comparison.Row, len(names))
	for i, name := range names {
		rows[i] = comparison.Alone(name, "%", all[i]["share"], comparison.Target{AtMost: 5})
	}
	return rows, nil
}

func (b *bench) profileDecode(ctx context.Context, request completion, streams int) (figures, error) {
	dir, err := os.MkdirTemp("", "baton-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	profile := filepath.Join(dir, "cpu.pprof")
	worker, err := startServer(ctx, nil, b.baton, "serve", b.model, "--device=cpu", "--threads=1", "--cpu-profile="+profile)
	if err != nil {
		return nil, err
	}
	defer worker.stop()
	if err := worker.awaitReady(ctx); err != nil {
		return nil, err
	}
	var clients errgroup.Group
	for range streams {
		clients.Go(func() error { _, err := request.stream(ctx, worker.url, nil); return err })
	}
	if err := clients.Wait(); err != nil {
		return nil, err
	}
	if err := worker.drain(); err != nil {
		return nil, err
	}
	// A launch also samples. With those samples ignored, the shares are still of the whole profile.
	table, err := exec.CommandContext(ctx, "go", "tool", "pprof", "-top", "-cum", "-symbolize=none", "-ignore=/internal/sampler", profile).CombinedOutput()
	line := forwardShare.FindSubmatch(table)
	if err != nil || line == nil {
		return nil, fmt.Errorf("go tool pprof shows no forward pass (%w): %.2000s", err, table)
	}
	forward, err := strconv.ParseFloat(string(line[1]), 64)
	return figures{"share": 100 - forward}, err
}
