package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/proxy"
)

const workerKeyVariable = "BATON_VLLM_API_KEY"

// backendFlags put a pool of stock vLLM workers behind the proxy.
type backendFlags struct {
	cfg     proxy.BackendConfig
	backend string
	weights []string
}

func (f *backendFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.backend, "backend", "baton", "baton, or vllm-nixl or vllm-mooncake to serve from vLLM's workers too")
	flags.StringSliceVar(&f.cfg.Prefill, "vllm-prefill", nil, "URLs of vLLM prefill workers; with Mooncake, URL=PORT names a bootstrap port other than 8998")
	flags.StringSliceVar(&f.cfg.Decode, "vllm-decode", nil, "URLs of vLLM decode workers")
	flags.StringVar(&f.cfg.APIKey, "vllm-api-key", "", "API key of the vLLM workers (or $"+workerKeyVariable+"; default the proxy's own, if it has only one)")
	flags.StringSliceVar(&f.weights, "pool-weights", []string{"vllm=100", "baton=0"}, "how requests for a model that both pools serve are shared between them")
}

func (f *backendFlags) config() (proxy.BackendConfig, error) {
	cfg := f.cfg
	switch f.backend {
	case "baton":
		if len(cfg.Prefill)+len(cfg.Decode) > 0 {
			return cfg, errors.New("--vllm-prefill and --vllm-decode need --backend vllm-nixl or vllm-mooncake")
		}
		return cfg, nil
	case "vllm-nixl", "vllm-mooncake":
		cfg.Connector = strings.TrimPrefix(f.backend, "vllm-")
	default:
		return cfg, fmt.Errorf("--backend must be baton, vllm-nixl or vllm-mooncake, got %q", f.backend)
	}
	var err error
	if cfg.Weights, err = clusterapi.ParseWeights(f.weights); err != nil {
		return cfg, fmt.Errorf("--pool-weights: %w", err)
	}
	cfg.APIKey = cmp.Or(cfg.APIKey, os.Getenv(workerKeyVariable))
	return cfg, nil
}
