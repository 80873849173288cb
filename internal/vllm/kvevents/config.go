package kvevents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

const (
	flag = "--kv-events-config"
	// maxCount bounds each of the sizes, far above vLLM's defaults.
	maxCount = 1 << 24
)

// Config is vLLM's KVEventsConfig, and the settings that vLLM has elsewhere or lacks.
type Config struct {
	Enabled        bool   `json:"enable_kv_cache_events"`
	Publisher      string `json:"publisher"`
	Endpoint       string `json:"endpoint"`
	ReplayEndpoint string `json:"replay_endpoint"`
	// BufferSteps and HighWaterMark count batches, and MaxQueueSize counts changes to blocks.
	BufferSteps   int    `json:"buffer_steps"`
	HighWaterMark int    `json:"hwm"`
	MaxQueueSize  int    `json:"max_queue_size"`
	Topic         string `json:"topic"`

	// WholeHashes sends a block's 32-byte name, in place of its last 8 bytes as an integer.
	WholeHashes bool `json:"-"`
	// Insecure lets events leave this host.
	Insecure bool `json:"-"`
}

// Parse reads the flag's JSON, with vLLM's defaults.
func Parse(text string) (Config, error) {
	cfg := Config{Endpoint: "tcp://*:5557", BufferSteps: 10_000, HighWaterMark: 100_000, MaxQueueSize: 100_000}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&cfg); err != nil {
		return cfg, fmt.Errorf("%s: %w", flag, err)
	}
	if !json.Valid([]byte(text)) {
		return cfg, fmt.Errorf("%s: text follows the JSON object", flag)
	}
	cfg.Enabled = cfg.Enabled && cfg.Publisher != "null"
	if err := cfg.validate(); err != nil {
		return cfg, fmt.Errorf("%s: %w", flag, err)
	}
	return cfg, nil
}

func (c *Config) validate() error {
	switch {
	case c.Publisher != "" && c.Publisher != "zmq" && c.Publisher != "null":
		return fmt.Errorf("publisher must be zmq or null, got %q", c.Publisher)
	case min(c.BufferSteps, c.HighWaterMark, c.MaxQueueSize) < 1 || max(c.BufferSteps, c.HighWaterMark, c.MaxQueueSize) > maxCount:
		return fmt.Errorf("buffer_steps, hwm and max_queue_size must each be from 1 to %d", maxCount)
	}
	_, err := parseEndpoint(c.Endpoint)
	if err == nil && c.ReplayEndpoint != "" {
		_, err = parseEndpoint(c.ReplayEndpoint)
	}
	return err
}

// NeedsOwnPort reports whether two workers of one host could not both have this config.
func (c *Config) NeedsOwnPort() bool {
	publish, _ := parseEndpoint(c.Endpoint)
	replay, _ := parseEndpoint(c.ReplayEndpoint)
	return c.Enabled && (replay.port != 0 || (publish.wildcard() && publish.port != 0))
}

type endpoint struct {
	host string
	port uint16
}

func parseEndpoint(text string) (endpoint, error) {
	address, isTCP := strings.CutPrefix(text, "tcp://")
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if !isTCP || host == "" || cmp.Or(err, portErr) != nil {
		return endpoint{}, fmt.Errorf("the endpoint %q is neither tcp://*:PORT nor tcp://HOST:PORT", text)
	}
	return endpoint{host, uint16(port)}, nil
}

func (e endpoint) wildcard() bool { return e.host == "*" || e.host == "::" }

var errNotLoopback = errors.New("it is not a loopback address. KV events hold the tokens of prompts and are not encrypted, " +
	"even under a cluster key, so they leave this host only with --insecure-kv-events")

// resolve takes a wildcard for the worker's own host, or for loopback if events may not leave it.
func (c *Config) resolve(ctx context.Context, e endpoint, ownHost string) (netip.AddrPort, error) {
	if e.wildcard() {
		ip, err := trust.Policy{Insecure: c.Insecure}.BindIP(ctx, ownHost)
		return netip.AddrPortFrom(ip, e.port), err
	}
	ip, err := trust.Lookup(ctx, e.host)
	if err == nil && !ip.IsLoopback() && !c.Insecure {
		err = fmt.Errorf("%s: %w", e.host, errNotLoopback)
	}
	return netip.AddrPortFrom(ip, e.port), err
}
