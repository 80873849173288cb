package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/worker"
)

const startTimeout = 2 * time.Minute

// vectorFeatures has the names of /proc/cpuinfo, and those of llama.cpp's system-info line.
var vectorFeatures = map[string]string{
	"avx": "AVX", "avx2": "AVX2", "fma": "FMA", "f16c": "F16C", "avx512f": "AVX512", "avx512_bf16": "AVX512_BF16", "asimd": "NEON", "asimdhp": "FP16_VA",
}

// llamaServer is the peer.
type llamaServer struct {
	program, python string
	// weights is a temporary GGUF file.
	weights string
	info    string
}

// prepare converts the checkpoint that Baton loads, and refuses a build that wastes this processor.
func (l *llamaServer) prepare(ctx context.Context, model string) (err error) {
	dir, err := worker.Locate(ctx, worker.ModelConfig{Name: model, Progress: os.Stderr})
	if err != nil {
		return err
	}
	file, err := os.CreateTemp("", "smoothness-*.gguf")
	if err != nil {
		return err
	}
	l.weights = file.Name()
	file.Close()
	defer func() {
		if err != nil {
			os.Remove(l.weights)
		}
	}()
	if out, err := exec.CommandContext(ctx, l.python, "bench/gguf_for_server.py", dir, l.weights).CombinedOutput(); err != nil {
		return fmt.Errorf("writing the GGUF file: %w: %s", err, out)
	}
	log, err := l.run(ctx, func(context.Context, *loadgen.Server) error { return nil }, "--verbose")
	processor, readErr := os.ReadFile("/proc/cpuinfo")
	if err := cmp.Or(err, readErr); err != nil {
		return err
	}
	l.info = regexp.MustCompile(`system_info:.*`).FindString(log)
	if missing := missingFeatures(l.info, string(processor)); missing != nil {
		return fmt.Errorf("%s does not report %s, which this processor has: compile it here, with GGML_NATIVE=ON", l.program, strings.Join(missing, ", "))
	}
	return nil
}

func missingFeatures(info, processor string) (missing []string) {
	has := strings.Fields(processor)
	for flag, name := range vectorFeatures {
		if slices.Contains(has, flag) && !strings.Contains(info, " "+name+" = 1") {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	return missing
}

// serve runs it at its defaults.
func (l *llamaServer) serve(ctx context.Context, use func(context.Context, *loadgen.Server) error) error {
	_, err := l.run(ctx, use)
	return err
}

// run returns the server's log.
func (l *llamaServer) run(ctx context.Context, use func(context.Context, *loadgen.Server) error, flags ...string) (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	free.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, l.program, append(flags, "--model", l.weights, "--host", "127.0.0.1", "--port", strconv.Itoa(free.Addr().(*net.TCPAddr).Port))...)
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		return "", err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err := cmd.Wait()
		stop(fmt.Errorf("llama-server ended (%w): %s", cmp.Or(err, errors.New("status 0")), log.Bytes()[max(0, log.Len()-1000):]))
	}()
	server, err := awaitServer(ctx, "http://"+free.Addr().String())
	if err == nil {
		err = use(ctx, server)
		server.Close()
	}
	stop(nil)
	<-exited
	return log.String(), err
}

// awaitServer waits for /tokenize too, which answers only once the model is loaded.
func awaitServer(ctx context.Context, url string) (*loadgen.Server, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("llama-server did not come up in time"))
	defer cancel()
	for ctx.Err() == nil {
		if server, err := loadgen.Connect(ctx, loadgen.Config{BaseURL: url}); err == nil && server.Notes == nil {
			return server, nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, context.Cause(ctx)
}
