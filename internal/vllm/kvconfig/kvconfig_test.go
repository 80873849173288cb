package kvconfig

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/kvconnector"
)

const consumer = `{"kv_connector":"P2pNcclConnector","kv_role":"kv_consumer","kv_buffer_size":"5e9","kv_port":"22001",` +
	`"kv_connector_extra_config":{"proxy_ip":"0.0.0.0","proxy_port":"30001","http_port":20005,"send_type":"PUT_ASYNC"}}`

func TestParse(t *testing.T) {
	asConsumer := Config{
		Connector: "auto", Role: discovery.Decode, KVPort: 22001, HTTPPort: 20005, Proxy: "0.0.0.0:30001",
		SendType: kvconnector.PutAsync, BufferBytes: 5e9,
	}
	for text, want := range map[string]Config{
		consumer: asConsumer,
		"\xef\xbb\xbf" + strings.ReplaceAll(consumer, ",", ",\r\n  "):                      asConsumer,
		`{"kv_rank":null,"kv_connector_module_path":null,"kv_load_failure_policy":"fail"}`: {FailOnLoad: true},
		`{"kv_connector_extra_config":{"proxy_ip":"::1","proxy_port":1,"kv_lease_duration":"2.5","nccl_num_channels":"16"}}`: {
			Proxy: "[::1]:1", Lease: 2500 * time.Millisecond, Channels: 16,
		},
		`{"kv_connector":"NixlConnector","kv_role":"kv_both","kv_connector_extra_config":{"backends":["UCX"],"bidirectional_kv_xfer":false}}`: {
			Connector: "auto", Role: discovery.Both, Idle: []string{"backends: " + ownTransport},
		},
		`{"kv_rank":0}`: {Idle: []string{"kv_rank: workers find each other through the proxy"}},
	} {
		got, err := Parse(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"kv_rol":"kv_producer"}`:                                     `unknown key "kv_rol"`,
		`{"KV_ROLE":"kv_producer"}`:                                    `unknown key "KV_ROLE"`,
		`{"kv_connector_extra_config":{"sendtype":"PUT"}}`:             `unknown key "sendtype"`,
		`{"kv_connector_extra_config":{"send_type":"PUSH"}}`:           "send_type must be one of GET, PUT, PUT_ASYNC",
		`{"kv_connector_extra_config":{"proxy_ip":"0.0.0.0"}}`:         "proxy_ip and proxy_port go together",
		`{"kv_connector":"LMCacheConnectorV1"}`:                        "kv_connector must be one of",
		`{"kv_port":"70000"}`:                                          "kv_port must be a port",
		`{"kv_connector_extra_config":{"bidirectional_kv_xfer":true}}`: "bidirectional_kv_xfer must be false",
		`{"kv_port":1.5}`:                                              "kv_port must be a port",
		`{"kv_buffer_size":"NaN"}`:                                     "kv_buffer_size must be a number",
		`{'kv_role':'kv_both'}`:                                        "not valid JSON",
		`[]`:                                                           "unexpected JSON array",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(consumer)
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := Parse(text)
		if err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("an error of several lines: %v", err)
		}
		if cfg.KVPort < 0 || cfg.KVPort > 65535 || cfg.Lease < 0 || cfg.BufferBytes < 0 || cfg.Channels < 0 {
			t.Errorf("out of range: %+v", cfg)
		}
	})
}
