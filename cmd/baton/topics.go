package main

import "github.com/spf13/cobra"

// helpTopics are the pages of `baton help` that describe no command.
// An indented line is a row of a table, with two or more spaces between its cells.
func helpTopics() []*cobra.Command {
	return []*cobra.Command{
		{Use: "environment", Short: "Environment variables", Long: environmentHelp},
		{Use: "kv-transfer-config", Short: "The keys of --kv-transfer-config", Long: transferConfigHelp},
	}
}

const environmentHelp = `Baton reads these environment variables. Where a flag gives a key, a URL or a file, the flag wins.

  BATON_API_KEY, VLLM_API_KEY                  The value of --api-key, kept out of process listings.
  OPENAI_API_KEY                               The key that baton bench sends if it has no other.
  BATON_CLUSTER_KEY                            The cluster key, if there is no --cluster-key-file.
  BATON_VLLM_API_KEY                           The value of --vllm-api-key.
  BATON_URL                                    The proxy that baton status and the other operators' commands call.
  BATON_SKIP_MEMORY_CHECK                      1 loads a CPU model even if it is larger than the available memory.
  VLLM_BATCH_INVARIANT                         1 turns --batch-invariant on.
  VLLM_DISABLE_REQUEST_ID_RANDOMIZATION        1 adds no random suffix to request ids, so a duplicate of a live id is refused.
  VLLM_KV_EVENTS_USE_INT_BLOCK_HASHES          0 gives a block's hash in KV events as 32 bytes, in place of an integer.
  VLLM_MOONCAKE_BOOTSTRAP_PORT                 The port on which a MooncakeConnector producer answers routers. The default is 8998.
  KUBECONFIG                                   The default of --kubeconfig.
  OTEL_EXPORTER_OTLP_ENDPOINT                  The default of --otlp-traces-endpoint. OpenTelemetry's other variables apply too.
  HF_HOME, HF_HUB_CACHE                        The folder of the model cache, which huggingface_hub shares.
  HF_ENDPOINT                                  The URL of the model hub or of a mirror.
  HF_TOKEN, HF_TOKEN_PATH                      The hub's access token, or the file that holds it.
  HF_HUB_DISABLE_IMPLICIT_TOKEN                1 sends no token to the hub.
  HF_HUB_OFFLINE, TRANSFORMERS_OFFLINE         1 uses only the cache and never calls the hub.
  HF_HUB_DOWNLOAD_TIMEOUT                      Seconds that a download may stall before it is retried. The default is 30.
  CUDA_VISIBLE_DEVICES                         The GPUs to use, by index or UUID. A worker takes the first.
  CUDA_LAUNCH_BLOCKING                         1 waits for each GPU kernel and uses no CUDA graphs, so that a fault names its kernel.
  BATON_LIBCUDA, BATON_LIBNCCL                 The file to load for the CUDA driver, and for NCCL.
  BATON_LIBCUBLASLT                            The file to load for cuBLASLt.
  BATON_PTX_DIR                                A folder of PTX files that replace Baton's GPU kernels of the same names.`

const transferConfigHelp = `--kv-transfer-config takes vLLM's JSON. Numbers may be written as strings.
An unknown key is an error, and so is a key that contradicts its flag.

  kv_connector            --connector. P2pNcclConnector, NixlConnector and MooncakeConnector mean auto. KV never goes to or from a vLLM worker.
  kv_role                 --role: kv_producer is prefill, kv_consumer is decode, and kv_both is both.
  kv_ip, kv_port          --advertise-host and --kv-port.
  kv_load_failure_policy  What decode does when a transfer fails: recompute (the default here) or fail (vLLM's default).
  kv_buffer_size          Bytes of GPU memory in which NCCL stages KV. The default, 256 MiB, is also the most that is used.

These keys go inside kv_connector_extra_config.

  proxy_ip, proxy_port    --proxy.
  http_port               --port.
  send_type               --send-type.
  kv_lease_duration       Seconds that prefill keeps a prompt's KV with no renewal. The default is 30, and the least is 1.
  nccl_num_channels       NCCL's channels for each pair of workers. The default is 4. Set it on both sides.

Keys that Baton does not need are accepted, and logged with the reason: kv_buffer_device, kv_rank, kv_parallel_size, engine_id,
enable_permute_local_kv, and those that tune NIXL or Mooncake. So is mem_pool_size_gb: KV is sent only once decode has room for it,
so none spills to the host.`
