// Package kvconfig reads vLLM's --kv-transfer-config. Numbers may come as
// strings. A key that vLLM does not have is an error, since a typing mistake
// would otherwise start a worker with settings that nobody chose.
package kvconfig

import (
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/kvconnector"
)

// Config is what the flag says. What it leaves out is zero.
type Config struct {
	// Connector is a value for --connector.
	Connector string
	// Mooncake says that the connector was named as vLLM's MooncakeConnector.
	Mooncake bool
	Role     discovery.Role
	KVHost   string
	KVPort   int
	HTTPPort int
	// Proxy is a value for --proxy.
	Proxy    string
	SendType kvconnector.SendType
	Lease    time.Duration
	// BufferBytes and Channels are for NCCL.
	BufferBytes int64
	Channels    int
	// FailOnLoad is kv_load_failure_policy "fail".
	FailOnLoad bool
	// Idle lists the keys that were given and have no effect, each with the reason.
	Idle []string
}

var (
	// vLLM's connectors all mean the best one that both ends have.
	connectors = map[string]string{
		"P2pNcclConnector": "auto", "MooncakeConnector": "auto",
		"NixlConnector": "auto", "NixlPullConnector": "auto", "NixlPushConnector": "auto",
		"auto": "auto", "zmq": "zmq", "shm": "shm", "nccl": "nccl",
	}
	roles     = map[string]discovery.Role{"kv_producer": discovery.Prefill, "kv_consumer": discovery.Decode, "kv_both": discovery.Both}
	policies  = map[string]bool{"recompute": false, "fail": true}
	sendTypes = map[string]kvconnector.SendType{"PUT_ASYNC": kvconnector.PutAsync, "PUT": kvconnector.Put, "GET": kvconnector.Get}
)

const ownTransport = "it tunes NIXL or Mooncake, and KV moves by --connector"

// Parse reads the flag's JSON.
func Parse(text string) (Config, error) {
	var c Config
	err := readObject("--kv-transfer-config", []byte(text), map[string]reader{
		"kv_connector":              c.readConnector,
		"kv_role":                   oneOf(&c.Role, roles),
		"kv_ip":                     asText(&c.KVHost),
		"kv_port":                   asPort(&c.KVPort),
		"kv_load_failure_policy":    oneOf(&c.FailOnLoad, policies),
		"kv_connector_extra_config": c.readExtra,
		"kv_buffer_size":            asCount(&c.BufferBytes),
		"kv_buffer_device":          c.idle("NCCL stages KV on the GPU, and the other connectors need no buffer", asText(new(string))),
		"kv_rank":                   c.idle("workers find each other through the proxy", asNumber(new(float64))),
		"kv_parallel_size":          c.idle("any number of workers may join", asNumber(new(float64))),
		"engine_id":                 c.idle("a worker is known by its address and incarnation", asText(new(string))),
		"enable_permute_local_kv":   c.idle("all workers lay KV out alike", asAnything),
		"kv_connector_module_path": func(key string, _ []byte) error {
			return fmt.Errorf("%s: Python connectors cannot be loaded", key)
		},
	})
	return c, err
}

func (c *Config) readConnector(key string, value []byte) error {
	c.Mooncake = string(value) == `"MooncakeConnector"`
	return oneOf(&c.Connector, connectors)(key, value)
}

func (c *Config) readExtra(key string, value []byte) error {
	var proxyHost string
	var proxyPort int
	var leaseSeconds float64
	if err := readObject(key, value, map[string]reader{
		"proxy_ip":          asText(&proxyHost),
		"proxy_port":        asPort(&proxyPort),
		"http_port":         asPort(&c.HTTPPort),
		"send_type":         oneOf(&c.SendType, sendTypes),
		"kv_lease_duration": asNumber(&leaseSeconds),
		"nccl_num_channels": asCount(&c.Channels),
		"mem_pool_size_gb":  c.idle("KV is sent only once decode has room for it, so nothing spills to the host", asNumber(new(float64))),

		"backends":                 c.idle(ownTransport, asAnything),
		"num_threads":              c.idle(ownTransport, asNumber(new(float64))),
		"num_workers":              c.idle(ownTransport, asNumber(new(float64))),
		"mooncake_protocol":        c.idle(ownTransport, asText(new(string))),
		"device_name":              c.idle(ownTransport, asText(new(string))),
		"engine_ttl":               c.idle("a link is dropped once its peer falls silent", asNumber(new(float64))),
		"enforce_handshake_compat": c.idle("model and KV format are always compared", asAnything),
		"bidirectional_kv_xfer":    refuseTrue("KV moves only from prefill to decode"),
	}); err != nil {
		return err
	}
	if (proxyHost == "") != (proxyPort == 0) {
		return fmt.Errorf("%s: proxy_ip and proxy_port go together", key)
	}
	if proxyHost != "" {
		c.Proxy = net.JoinHostPort(strings.Trim(proxyHost, "[]"), strconv.Itoa(proxyPort))
	}
	c.Lease = time.Duration(math.Min(leaseSeconds, math.MaxInt32) * float64(time.Second))
	return nil
}

// idle checks a key's value and notes that it does nothing.
func (c *Config) idle(reason string, check reader) reader {
	return func(key string, value []byte) error {
		c.Idle = append(c.Idle, key+": "+reason)
		return check(key, value)
	}
}
