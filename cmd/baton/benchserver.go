package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/load/loadgen"
)

// benchServerFlags say which server to measure, and what to ask it for.
type benchServerFlags struct {
	cfg                               loadgen.Config
	backend, host, servedName, apiKey string
	extraBody                         string
	port, readySeconds                int
	insecure                          bool
	headers                           pairs
	sampling                          *pflag.FlagSet
}

func (f *benchServerFlags) register(flags *pflag.FlagSet) {
	f.headers = pairs{}
	flags.StringVar(&f.backend, "backend", "openai", "openai (or vllm) for completions, openai-chat for chat")
	flags.StringVar(&f.cfg.BaseURL, "base-url", "", "the server's URL, in place of --host and --port")
	flags.StringVar(&f.host, "host", "127.0.0.1", "the server's host")
	flags.IntVar(&f.port, "port", 8000, "the server's port")
	flags.StringVar(&f.cfg.Endpoint, "endpoint", "", "path to post to (default: the backend's)")
	flags.StringVar(&f.cfg.Model, "model", "", "model to ask for (default: the server's first)")
	flags.StringVar(&f.servedName, "served-model-name", "", "name to send in place of --model")
	flags.StringVar(&f.apiKey, "api-key", "", "key to send (or $"+apiKeyVariable+", or $OPENAI_API_KEY)")
	flags.Var(f.headers, "header", "headers to send")
	flags.BoolVar(&f.insecure, "insecure", false, "do not verify the server's certificate")
	flags.StringVar(&f.extraBody, "extra-body", "{}", "JSON fields to add to each request; null takes one out")
	flags.BoolVar(&f.cfg.IgnoreEOS, "ignore-eos", false, "ignore the end-of-sequence token for real text too, so that each answer has its planned length")
	flags.BoolVar(&f.cfg.TokenIDs, "token-ids", false, "send synthetic prompts as token ids, for a model with no tokenizer")
	flags.StringVar(&f.cfg.RequestIDPrefix, "request-id-prefix", "", "start of each X-Request-Id (default: bench- and a random word)")
	flags.DurationVar(&f.cfg.Silence, "timeout", loadgen.DefaultSilence, "fail a request that receives nothing for this long")
	flags.IntVar(&f.readySeconds, "ready-check-timeout-sec", 0, "seconds to wait for the server to come up")

	f.sampling = pflag.NewFlagSet("sampling", pflag.ContinueOnError)
	for _, name := range []string{"temperature", "top-p", "top-k", "min-p", "frequency-penalty", "presence-penalty", "repetition-penalty", "logprobs"} {
		f.sampling.Float64(name, 0, "sampling parameter, sent with each request if it is given")
	}
	flags.AddFlagSet(f.sampling)

	// Scripts for vLLM pass these. The server tokenizes, and every metric is reported.
	flags.String("tokenizer", "", "")
	flags.String("percentile-metrics", "", "")
	flags.Bool("trust-remote-code", false, "")
	for _, name := range []string{"tokenizer", "percentile-metrics", "trust-remote-code"} {
		flags.Lookup(name).Hidden = true
	}
}

func (f *benchServerFlags) config() (loadgen.Config, error) {
	cfg := f.cfg
	endpoint, known := map[string]string{"openai": loadgen.Completions, "vllm": loadgen.Completions, "openai-chat": loadgen.Chat}[f.backend]
	if !known {
		return cfg, fmt.Errorf("--backend must be openai, vllm or openai-chat, got %q", f.backend)
	}
	if cfg.Silence <= 0 {
		return cfg, errors.New("--timeout must be above 0")
	}
	if json.Unmarshal([]byte(f.extraBody), &cfg.Body) != nil || cfg.Body == nil {
		return cfg, errors.New(`--extra-body must be a JSON object, such as {"seed": 1}`)
	}
	f.sampling.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			cfg.Body[strings.ReplaceAll(flag.Name, "-", "_")] = json.Number(flag.Value.String())
		}
	})
	cfg.BaseURL = cmp.Or(cfg.BaseURL, "http://"+net.JoinHostPort(strings.Trim(f.host, "[]"), strconv.Itoa(f.port)))
	cfg.Endpoint, cfg.Model = cmp.Or(cfg.Endpoint, endpoint), cmp.Or(f.servedName, cfg.Model)
	cfg.RequestIDPrefix = cmp.Or(cfg.RequestIDPrefix, "bench-"+strings.ToLower(rand.Text()[:8])+"-")
	cfg.Header = http.Header{}
	if key := cmp.Or(f.apiKey, os.Getenv(apiKeyVariable), os.Getenv("OPENAI_API_KEY")); key != "" {
		cfg.Header.Set("Authorization", "Bearer "+key)
	}
	for name, value := range f.headers {
		cfg.Header.Set(name, value)
	}
	transport := loadgen.NewTransport()
	transport.TLSClientConfig, cfg.Transport = &tls.Config{InsecureSkipVerify: f.insecure}, transport
	return cfg, nil
}

// whenReady repeats try until it works, or the time allowed for the server's start is up.
func (f *benchServerFlags) whenReady(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(time.Duration(f.readySeconds) * time.Second)
	for {
		if err := try(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(250 * time.Millisecond)
	}
}
