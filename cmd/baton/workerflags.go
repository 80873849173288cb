package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/vllm/kvconfig"
	"github.com/baton-serving/baton/internal/vllm/kvevents"
	"github.com/baton-serving/baton/internal/vllm/specconfig"
	"github.com/baton-serving/baton/internal/worker"
	"github.com/baton-serving/baton/kvconnector"
)

const defaultQueuedTokens = 16 << 20

// workerFlags are those that all the workers of a cluster may share.
type workerFlags struct {
	cfg             worker.Config
	loadFormat      string
	sendType        string
	transferConfig  string
	transfer        kvconfig.Config // transferConfig, once config has parsed it
	eventsConfig    string
	speculation     string
	insecureEvents  bool
	kvPeers         []string
	noPrefixCaching bool
}

func (f *workerFlags) flagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("worker", pflag.ContinueOnError)
	model, sizes := &f.cfg.Model, &f.cfg.Engine
	flags.StringVar(&model.Revision, "revision", "", "branch, tag or commit of a hub model; a cached revision is used as it is, with no check for updates")
	flags.StringSliceVar(&model.ServedNames, "served-model-name", nil, "names that the model answers to; the first labels replies and metrics")
	flags.StringVar(&model.ChatTemplate, "chat-template", "", "a Jinja file, or the template itself, to use in place of the model's")
	flags.StringVar(&model.Chat.ContentFormat, "chat-template-content-format", "auto", "how the template gets a message's content: auto (as it reads it), string, or openai (a list of parts)")
	flags.BoolVar(&model.Chat.TrustControlTokens, "trust-control-tokens", false, "turn text such as <|im_start|> in user and tool messages into control tokens, which lets such a message forge any role's turn")
	flags.StringVar(&model.Chat.DefaultKwargs, "default-chat-template-kwargs", "", `JSON object of variables for the chat template, such as {"enable_thinking": false}; a request's chat_template_kwargs win`)
	flags.StringVar(&model.Chat.ReasoningParser, "reasoning-parser", "", "format of the model's reasoning, by vLLM's name (default: detected from the chat template)")
	flags.StringVar(&model.Chat.ToolParser, "tool-call-parser", "", "format of the model's tool calls, by vLLM's name (default: detected from the chat template)")
	addFormatFlags(flags, model)
	addGenerationFlags(flags, &model.Generation)
	flags.StringVar(&f.loadFormat, "load-format", "auto", "auto, or dummy for seeded random weights from config.json alone")
	flags.Int64Var(&model.Seed, "seed", 0, "seed of dummy weights")
	flags.StringVar(&model.Device, "device", worker.Auto, "auto, cpu or cuda")
	flags.IntVar(&model.Threads, "threads", 0, "compute threads, which the ranks share; 0 is one for each core that the worker may use, where a container's CPU limit is rounded down to at least 1")

	flags.Var(size[int]{&sizes.MaxModelLen}, "max-model-len", "most tokens in a prompt and its output; auto is the model's limit, or for Phi its original length. A value above the limit, or above what the KV pool holds, gives a warning and the smaller limit applies")
	flags.IntVar(&sizes.MaxSequences, "max-num-seqs", defaults.MaxSequences, "most requests that hold KV blocks at once")
	flags.IntVar(&sizes.MaxQueued, "max-num-queued-reqs", 8192, "most requests that wait for KV blocks; more get 429")
	sizes.MaxQueuedTokens = defaultQueuedTokens
	flags.Var(size[int]{&sizes.MaxQueuedTokens}, "max-num-queued-tokens", "prompt tokens that may wait for KV blocks before requests get 429")
	sizes.MaxBatchTokens = defaults.MaxBatchTokens
	flags.Var(size[int]{&sizes.MaxBatchTokens}, "max-num-batched-tokens", "most tokens in one step")
	flags.IntVar(&sizes.BlockSize, "block-size", defaults.BlockSize, "tokens in a KV block")
	flags.Var(size[int64]{&sizes.PoolBytes}, "kv-cache-memory-bytes", "size of the KV pool, on each GPU if there are several. On a CPU auto is 1 GiB, which takes RAM only as it is used, or less if under 1.75 GiB of RAM is left; on a GPU it is what --gpu-memory-utilization leaves")
	flags.IntVar(&sizes.Blocks, "num-gpu-blocks-override", 0, "size of the KV pool in blocks, on a CPU too, in place of --kv-cache-memory-bytes")
	flags.BoolVar(&sizes.PrefixCaching, "enable-prefix-caching", true, "reuse the KV of prompts that share a prefix")
	flags.BoolVar(&f.noPrefixCaching, "no-enable-prefix-caching", false, "turn the prefix cache off")
	addTierFlags(flags, &f.cfg.Tiers)
	flags.Float64Var(&sizes.GPUMemoryUtilization, "gpu-memory-utilization", defaults.GPUMemoryUtilization, "share of a GPU's memory to use, which sizes the KV pool; no effect on a CPU")
	flags.BoolVar(&model.EnforceEager, "enforce-eager", false, "use no CUDA graphs; no effect on a CPU")
	flags.BoolVar(&model.BatchInvariant, "batch-invariant", false, "make results on a GPU independent of the batch, as they always are on a CPU, at a cost in speed (or $VLLM_BATCH_INVARIANT=1)")

	flags.StringVar(&f.speculation, "speculative-config", "", `vLLM's JSON for speculative decoding, which changes no answer: {"method": "ngram"}, or {"model": NAME} for a draft model`)

	flags.StringVar(&f.cfg.Transfer.Connector, "connector", "", "how KV moves: auto (default), zmq, shm or nccl")
	flags.StringVar(&f.sendType, "send-type", "", "when prefill sends KV: PUT_ASYNC (default), PUT or GET")
	flags.StringVar(&f.transferConfig, "kv-transfer-config", "{}", "vLLM's JSON for role, ports, proxy and send type; baton help kv-transfer-config lists the keys")
	flags.BoolVar(&f.cfg.Transfer.NoFetch, "no-kv-fetch", false, "neither fetch cached KV from other workers nor lend it to them. A worker with no role has no KV socket, and never does")
	flags.StringVar(&f.eventsConfig, "kv-events-config", "{}", `vLLM's JSON for publishing KV events over ZMQ, such as {"enable_kv_cache_events": true, "endpoint": "tcp://*:5557"}`)
	flags.BoolVar(&f.insecureEvents, "insecure-kv-events", false, "let KV events leave this host. They hold the tokens of prompts, and are neither encrypted nor guarded by any key")
	flags.StringSliceVar(&f.kvPeers, "kv-peers", []string{"127.0.0.0/8", "::1/128"}, "networks that an HTTP request may name as the source of its KV")
	return flags
}

// addFormatFlags adds the flags that decide how much memory a model takes.
func addFormatFlags(flags *pflag.FlagSet, model *worker.ModelConfig) {
	flags.Var(jsonObject{&model.Overrides}, "hf-overrides", "keys to change in the model's config.json; one that Baton does not read is an error")
	flags.StringVar(&model.DType, "dtype", "auto", "type of unquantized weights and of KV: auto, float16, bfloat16 or float32")
	flags.StringVar(&model.KVDType, "kv-cache-dtype", "auto", "auto for KV of --dtype, or fp8 (also spelled fp8_e4m3) for KV of 8 bits, which halves a hand-off and changes answers slightly")
	flags.StringVar(&model.Quantization, "quantization", "none", "int8 or int4 quantizes an unquantized checkpoint's weights as they load. A quantized checkpoint needs no flag")
	model.Ranks = 1
	flags.Var((*rankCount)(&model.Ranks), "tensor-parallel-size", "GPUs of one host that a worker splits the model over, or groups of cores on a CPU: 1, 2, 4 or 8 (also spelled -tp)")
	flags.BoolVar(&model.ExpertParallel, "enable-expert-parallel", false, "give each rank whole experts, and not a part of every expert (also spelled -ep)")
}

// ignoreKeyFlag is how baton up tells its workers that their cluster key was made for this run alone.
const ignoreKeyFlag = "kv-offloading-ignore-key"

func addTierFlags(flags *pflag.FlagSet, tiers *worker.TierConfig) {
	flags.Float64Var(&tiers.HostGiB, "kv-offloading-size", 0, "GiB of host memory in which each worker keeps KV after it leaves the pool, for all its ranks together; make it larger than the pool")
	flags.StringVar(&tiers.Dir, "kv-offloading-dir", "", "folder in which KV is kept across restarts; workers may share it")
	flags.Float64Var(&tiers.DirGiB, "kv-offloading-dir-size", 0, "GiB that the files of all workers in --kv-offloading-dir may take")
	flags.BoolVar(&tiers.IgnoreKey, ignoreKeyFlag, false, "do not seal the files in --kv-offloading-dir with the cluster key")
	flags.Lookup(ignoreKeyFlag).Hidden = true
}

func addGenerationFlags(flags *pflag.FlagSet, generation *worker.GenerationConfig) {
	flags.StringVar(&generation.Source, "generation-config", worker.Auto, "where requests get their sampling defaults: auto (the model's generation_config.json), vllm (neutral ones), or a folder with such a file")
	flags.Var(jsonObject{&generation.Overrides}, "override-generation-config", `sampling defaults to lay over those of --generation-config, such as {"temperature": 0.5}`)
}

// config completes f.cfg from the flags that need reading, and the environment.
func (f *workerFlags) config(log *slog.Logger) (cfg worker.Config, err error) {
	cfg = f.cfg
	if f.loadFormat != "auto" && f.loadFormat != "dummy" {
		return cfg, fmt.Errorf("--load-format must be auto or dummy, got %q", f.loadFormat)
	}
	if cfg.Transfer.Peers, err = trust.ParseNetworks(f.kvPeers); err != nil {
		return cfg, fmt.Errorf("--kv-peers: %w", err)
	}
	if f.sendType != "" {
		if cfg.Transfer.SendType, err = kvconnector.ParseSendType(f.sendType); err != nil {
			return cfg, fmt.Errorf("--send-type: %w", err)
		}
	}
	if f.transfer, err = kvconfig.Parse(f.transferConfig); err != nil {
		return cfg, err
	}
	if err := mergeTransferConfig(&cfg, f.transfer, log); err != nil {
		return cfg, err
	}
	if cfg.Events, err = kvevents.Parse(f.eventsConfig); err != nil {
		return cfg, err
	}
	if cfg.Speculation, err = specconfig.Parse(f.speculation); err != nil {
		return cfg, err
	}
	cfg.Events.Insecure = f.insecureEvents
	cfg.Model.Dummy = f.loadFormat == "dummy"
	cfg.Engine.PrefixCaching = cfg.Engine.PrefixCaching && !f.noPrefixCaching
	cfg.Engine.MaxBatchTokens = cmp.Or(cfg.Engine.MaxBatchTokens, defaults.MaxBatchTokens)
	cfg.Engine.MaxQueuedTokens = cmp.Or(cfg.Engine.MaxQueuedTokens, defaultQueuedTokens)
	cfg.Transfer.Connector = cmp.Or(cfg.Transfer.Connector, worker.Auto)
	cfg.Transfer.SendType = cmp.Or(cfg.Transfer.SendType, kvconnector.PutAsync)
	cfg.Role = cmp.Or(cfg.Role, discovery.Undivided)
	err = readEnvironment(&cfg, log)
	return cfg, err
}

// mergeTransferConfig adds vLLM's JSON to the flags. A setting that both give must have the same value.
func mergeTransferConfig(cfg *worker.Config, given kvconfig.Config, log *slog.Logger) error {
	if given.Connector == worker.Auto && cfg.Transfer.Connector != "" {
		given.Connector = "" // the flag narrows the choice
	}
	if err := cmp.Or(
		mergeSetting("--role", "kv_role", &cfg.Role, given.Role),
		mergeSetting("--connector", "kv_connector", &cfg.Transfer.Connector, given.Connector),
		mergeSetting("--send-type", "send_type", &cfg.Transfer.SendType, given.SendType),
		mergeSetting("--port", "http_port", &cfg.Network.Port, given.HTTPPort),
		mergeSetting("--kv-port", "kv_port", &cfg.Network.KVPort, given.KVPort),
		mergeSetting("--advertise-host", "kv_ip", &cfg.Network.AdvertiseHost, given.KVHost),
	); err != nil {
		return err
	}
	if given.Proxy != "" && !slices.Contains(cfg.Network.Proxies, given.Proxy) {
		cfg.Network.Proxies = append(cfg.Network.Proxies, given.Proxy)
	}
	if given.Connector != "" && cfg.Role == "" {
		return fmt.Errorf("--kv-transfer-config: kv_connector needs a kv_role")
	}
	cfg.Transfer.Lease, cfg.Transfer.Recompute = given.Lease, !given.FailOnLoad
	cfg.Transfer.BufferBytes, cfg.Transfer.Channels = given.BufferBytes, given.Channels
	for _, idle := range given.Idle {
		log.Info("a --kv-transfer-config key has no effect", "key", idle)
	}
	return nil
}

func mergeSetting[T comparable](flag, key string, fromFlag *T, fromJSON T) error {
	var unset T
	if *fromFlag != unset && fromJSON != unset && *fromFlag != fromJSON {
		return fmt.Errorf("%s is %v, but %s in --kv-transfer-config says %v", flag, *fromFlag, key, fromJSON)
	}
	*fromFlag = cmp.Or(*fromFlag, fromJSON)
	return nil
}

// readEnvironment applies vLLM's switches.
func readEnvironment(cfg *worker.Config, log *slog.Logger) error {
	plainIDs, plainErr := switchedOn(engine.PlainRequestIDsVariable, false)
	invariant, err := switchedOn("VLLM_BATCH_INVARIANT", false)
	integerHashes, hashesErr := switchedOn("VLLM_KV_EVENTS_USE_INT_BLOCK_HASHES", true)
	cfg.Events.WholeHashes = !integerHashes
	if plainIDs {
		log.Warn(engine.PlainRequestIDsVariable + " is set: workers' request ids get no random suffix, so a duplicate of a live id is refused. The hand-off does not need this")
	}
	cfg.Engine.PlainRequestIDs, cfg.Model.BatchInvariant = plainIDs, cfg.Model.BatchInvariant || invariant
	return cmp.Or(plainErr, hashesErr, err)
}

func switchedOn(variable string, byDefault bool) (bool, error) {
	value := cmp.Or(strings.TrimSpace(os.Getenv(variable)), strconv.FormatBool(byDefault))
	on, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("%s must be 0 or 1, got %q", variable, value)
	}
	return on, nil
}
