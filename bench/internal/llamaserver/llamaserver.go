// Package llamaserver owns running llama.cpp's server as a benchmark's peer, on the
// checkpoint that Baton loads. Call Register, then Prepare, Run as often as needed, and Close.
package llamaserver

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

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/load/loadgen"
	"github.com/baton-serving/baton/internal/worker"
)

const startTimeout = 2 * time.Minute

// vectorFeatures has the names of /proc/cpuinfo, and those of llama.cpp's system-info line.
var vectorFeatures = map[string]string{
	"avx": "AVX", "avx2": "AVX2", "fma": "FMA", "f16c": "F16C", "avx512f": "AVX512", "avx512_bf16": "AVX512_BF16", "asimd": "NEON", "asimdhp": "FP16_VA",
}

// Peer is a build of the server.
type Peer struct {
	// Program is empty if the user has named none.
	Program string
	// Info is its own system-info line.
	Info string

	python, dtype string
	// weights is a temporary GGUF file.
	weights string
}

// Running is a server that is up.
type Running struct {
	*loadgen.Server
	PID int
}

// Register adds the flags that name the server.
func (p *Peer) Register(flags *pflag.FlagSet) {
	flags.StringVar(&p.Program, "llama-server", "", "a llama-server that was compiled for this processor")
	flags.StringVar(&p.dtype, "llama-dtype", "f16", "f16 or bf16, for llama.cpp's weights")
	flags.StringVar(&p.python, "python", "python3", "a Python that has the gguf package")
}

// Prepare converts the checkpoint that Baton loads, and refuses a build that wastes this processor.
func (p *Peer) Prepare(ctx context.Context, model string) (err error) {
	dir, err := worker.Locate(ctx, worker.ModelConfig{Name: model, Progress: os.Stderr})
	if err != nil {
		return err
	}
	file, err := os.CreateTemp("", "baton-bench-*.gguf")
	if err != nil {
		return err
	}
	p.weights = file.Name()
	file.Close()
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if out, err := exec.CommandContext(ctx, p.python, "bench/gguf_for_server.py", dir, p.dtype, p.weights).CombinedOutput(); err != nil {
		return fmt.Errorf("writing the GGUF file: %w: %s", err, out)
	}
	log, err := p.run(ctx, func(context.Context, Running) error { return nil }, "--verbose")
	processor, readErr := os.ReadFile("/proc/cpuinfo")
	if err := cmp.Or(err, readErr); err != nil {
		return err
	}
	p.Info = regexp.MustCompile(`system_info:.*`).FindString(log)
	if missing := missingFeatures(p.Info, string(processor)); missing != nil {
		return fmt.Errorf("%s does not report %s, which this processor has: compile it here, with GGML_NATIVE=ON", p.Program, strings.Join(missing, ", "))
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

// Close removes the converted weights.
func (p *Peer) Close() { os.Remove(p.weights) }

// Run starts the server with flags, calls use, and stops it.
func (p *Peer) Run(ctx context.Context, use func(context.Context, Running) error, flags ...string) error {
	_, err := p.run(ctx, use, flags...)
	return err
}

// run returns the server's log.
func (p *Peer) run(ctx context.Context, use func(context.Context, Running) error, flags ...string) (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	free.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, p.Program, append(flags, "--model", p.weights, "--host", "127.0.0.1", "--port", strconv.Itoa(free.Addr().(*net.TCPAddr).Port))...)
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
		err = use(ctx, Running{server, cmd.Process.Pid})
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
	// The server may close a connection after a stream with no notice, which fails a request that has just taken it.
	transport := loadgen.NewTransport()
	transport.DisableKeepAlives = true
	for ctx.Err() == nil {
		if server, err := loadgen.Connect(ctx, loadgen.Config{BaseURL: url, Transport: transport}); err == nil && server.Notes == nil {
			return server, nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, context.Cause(ctx)
}
