package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/routing"
)

const defaultBootstrapPort = "8998"

type worker struct {
	// url has no slash at its end.
	url, address string
	role         discovery.Role
	// bootstrap is the URL of Mooncake's server on a worker that exports.
	bootstrap string

	// Pool.mu guards the rest.

	// down says why the worker is given no work, or is nil.
	down error
	// info is kept while the worker is down, so that its models are not taken for unknown.
	info *info
	load routing.Worker
	// responsive ends when the worker is taken for frozen, or the pool stops.
	responsive context.Context
	markFrozen context.CancelFunc
}

// info is what a worker last said of itself. It is replaced, never changed.
type info struct {
	models []string
	// cards are the entries of /v1/models, one for each of models.
	cards []json.RawMessage
	// owner is the cards' owned_by. KV cannot move between different kinds of server.
	owner string
	// engines maps each of Mooncake's data-parallel ranks to its engine id.
	engines map[string]string
}

func listWorkers(cfg Config) ([]*worker, error) {
	if cfg.Connector != NIXL && cfg.Connector != Mooncake {
		return nil, fmt.Errorf("a vLLM pool's connector must be %s or %s, got %q", NIXL, Mooncake, cfg.Connector)
	}
	if len(cfg.Prefill) == 0 || len(cfg.Decode) == 0 {
		return nil, errors.New("a vLLM pool needs --vllm-prefill and --vllm-decode")
	}
	var workers []*worker
	for i, text := range slices.Concat(cfg.Prefill, cfg.Decode) {
		role := discovery.Prefill
		if i >= len(cfg.Prefill) {
			role = discovery.Decode
		}
		w, err := parseWorker(strings.TrimSpace(text), role, cfg.Connector)
		if err != nil {
			return nil, fmt.Errorf("--vllm-%s: %w", role, err)
		}
		if at := slices.IndexFunc(workers, func(known *worker) bool { return known.url == w.url }); at < 0 {
			workers = append(workers, w)
		} else if workers[at].role != role {
			workers[at].role = discovery.Both
		}
	}
	for _, w := range workers {
		w.load = blankLoad(w.role)
	}
	return workers, nil
}

func parseWorker(text string, role discovery.Role, connector Connector) (*worker, error) {
	address, bootstrapPort, named := strings.Cut(text, "=")
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	switch {
	case strings.Contains(text, "@"):
		return nil, errors.New("a URL cannot carry a password; use --vllm-api-key")
	case err != nil || parsed.Hostname() == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") || strings.ContainsAny(address, "?#"):
		return nil, fmt.Errorf("%q is not a URL such as http://host:8000", text)
	}
	// The OpenAI clients' base URL ends in /v1, so people write that too.
	root := strings.TrimSuffix(strings.TrimRight(parsed.String(), "/"), "/v1")
	w := &worker{url: root, address: parsed.Host, role: role, down: errUnchecked}
	if connector != Mooncake || role != discovery.Prefill {
		if named {
			return nil, fmt.Errorf("%q: only Mooncake's prefill workers have a bootstrap port", text)
		}
		return w, nil
	}
	if !named {
		bootstrapPort = defaultBootstrapPort
	}
	if port, err := strconv.ParseUint(bootstrapPort, 10, 16); err != nil || port == 0 {
		return nil, fmt.Errorf("%q: the bootstrap port must be from 1 to 65535", text)
	}
	w.bootstrap = "http://" + net.JoinHostPort(parsed.Hostname(), bootstrapPort)
	return w, nil
}
