package args

// rule covers flags of vLLM's that Baton lacks.
type rule struct {
	// reason says both why the accepted values change nothing and why others cannot be had.
	reason   string
	isSwitch bool
	anyValue bool
	accepted []string
}

func idle(reason string) rule       { return rule{reason: reason, anyValue: true} }
func idleSwitch(reason string) rule { return rule{reason: reason, anyValue: true, isSwitch: true} }

// only accepts no value at all if it is given none.
func only(reason string, values ...string) rule { return rule{reason: reason, accepted: values} }

func onlyOff(reason string) rule {
	return rule{reason: reason, isSwitch: true, accepted: []string{"false"}}
}

const (
	oneProcess = "a worker is one process on one host; use --tensor-parallel-size for a larger model, and more workers for more load"
	noLoRA     = "LoRA adapters are not supported; serve a merged model"
	oldDrafts  = "vLLM no longer has it either; use --speculative-config"
	ownKernels = "Baton has its own kernels, and compiles nothing at start-up"
	ownLoader  = "Baton reads the weights with its own loader"
	ownLogs    = "logs follow --log-level, and never hold prompts"
	textOnly   = "only the text model of a multimodal one is served"
	ownTokens  = "the tokenizer is the model's own"
	noPython   = "no Python code is loaded"
)

var rules = map[string]rule{
	"pipeline-parallel-size":           only(oneProcess, "1"),
	"data-parallel-size":               only(oneProcess, "1"),
	"decode-context-parallel-size":     only(oneProcess, "1"),
	"prefill-context-parallel-size":    only(oneProcess, "1"),
	"nnodes":                           only(oneProcess, "1"),
	"node-rank":                        only(oneProcess, "0"),
	"data-parallel-size-local":         only(oneProcess, "1"),
	"all2all-backend":                  idle("ranks read each other's memory"),
	"enable-eplb":                      onlyOff("experts are not moved between ranks"),
	"distributed-executor-backend":     only(oneProcess, "mp", "uni"),
	"disable-custom-all-reduce":        idleSwitch("ranks gather their results, and never add them up"),
	"api-server-count":                 idle("one process serves the API, on several threads"),
	"headless":                         onlyOff("every worker serves HTTP"),
	"enable-lora":                      onlyOff(noLoRA),
	"lora-modules":                     only(noLoRA),
	"max-loras":                        idle(noLoRA),
	"max-lora-rank":                    idle(noLoRA),
	"speculative-model":                only(oldDrafts),
	"num-speculative-tokens":           only(oldDrafts),
	"cpu-offload-gb":                   only("weights stay on the device", "0"),
	"kv-offloading-backend":            only("Baton has its own KV tiers", "native"),
	"swap-space":                       idle("a preempted request is computed again, not swapped"),
	"enable-sleep-mode":                onlyOff("there is no sleep mode"),
	"runner":                           only("only text is generated", "auto", "generate"),
	"task":                             only("only text is generated", "auto", "generate"),
	"model-impl":                       only(noPython, "auto", "vllm"),
	"trust-remote-code":                idleSwitch(noPython),
	"logits-processors":                only(noPython),
	"middleware":                       only(noPython),
	"reasoning-parser-plugin":          only(noPython),
	"tool-server":                      only("the server runs no tools; clients do"),
	"tool-parser-plugin":               only(noPython),
	"rope-scaling":                     only(`vLLM no longer has it either; use --hf-overrides '{"rope_parameters": ...}'`),
	"tokenizer":                        only(ownTokens),
	"tokenizer-mode":                   only(ownTokens, "auto", "hf", "slow"),
	"skip-tokenizer-init":              onlyOff(ownTokens),
	"config-format":                    only("config.json is read", "auto", "hf"),
	"download-dir":                     only("set HF_HUB_CACHE instead"),
	"hf-token":                         only("set HF_TOKEN instead"),
	"enable-auto-tool-choice":          idleSwitch("tool_choice may always be auto if the model has a format for calls"),
	"response-role":                    only("replies have the role assistant", "assistant"),
	"return-tokens-as-token-ids":       onlyOff("ask for token ids in each request"),
	"logprobs-mode":                    only("logprobs are the model's own", "raw_logprobs"),
	"max-logprobs":                     only("a request may ask for up to 20 logprobs", "20"),
	"enable-force-include-usage":       onlyOff("a stream has usage if stream_options asks for it"),
	"enable-prompt-tokens-details":     idleSwitch("usage always has prompt_tokens_details"),
	"enable-request-id-headers":        idleSwitch("replies always have X-Request-Id"),
	"structured-outputs-config":        idle("Baton has its own grammar engine"),
	"guided-decoding-backend":          idle("Baton has its own grammar engine"),
	"enable-chunked-prefill":           idleSwitch("prompts are always computed in chunks"),
	"long-prefill-token-threshold":     idle("prompts are always computed in chunks"),
	"scheduling-policy":                only("requests go by their priority, then by arrival", "fcfs", "priority"),
	"async-scheduling":                 idleSwitch("steps overlap wherever they can"),
	"stream-interval":                  idle("each token is an event"),
	"prefix-caching-hash-algo":         idle("blocks are named by SHA-256"),
	"disable-hybrid-kv-cache-manager":  idleSwitch("there is one KV pool"),
	"compilation-config":               idle(ownKernels),
	"optimization-level":               idle(ownKernels),
	"performance-mode":                 idle(ownKernels),
	"attention-backend":                idle(ownKernels),
	"cudagraph-capture-sizes":          idle(ownKernels),
	"max-cudagraph-capture-size":       idle(ownKernels),
	"disable-cascade-attn":             idleSwitch(ownKernels),
	"moe-backend":                      idle(ownKernels),
	"linear-backend":                   idle(ownKernels),
	"kernel-config":                    idle(ownKernels),
	"enable-flashinfer-autotune":       idleSwitch(ownKernels),
	"safetensors-load-strategy":        idle(ownLoader),
	"model-loader-extra-config":        idle(ownLoader),
	"calculate-kv-scales":              onlyOff("FP8 KV takes the checkpoint's scales, or 1"),
	"mm-encoder-tp-mode":               idle(textOnly),
	"limit-mm-per-prompt":              idle(textOnly),
	"mm-processor-cache-gb":            idle(textOnly),
	"mm-processor-cache-type":          idle(textOnly),
	"mm-processor-kwargs":              idle(textOnly),
	"mm-encoder-attn-backend":          idle(textOnly),
	"media-io-kwargs":                  idle(textOnly),
	"allowed-local-media-path":         idle(textOnly),
	"allowed-media-domains":            idle(textOnly),
	"skip-mm-profiling":                idleSwitch(textOnly),
	"disable-chunked-mm-input":         idleSwitch(textOnly),
	"language-model-only":              idleSwitch(textOnly),
	"uvicorn-log-level":                idle(ownLogs),
	"max-log-len":                      idle(ownLogs),
	"disable-log-stats":                idleSwitch(ownLogs),
	"disable-log-requests":             idleSwitch(ownLogs),
	"enable-log-requests":              idleSwitch(ownLogs),
	"disable-uvicorn-access-log":       idleSwitch(ownLogs),
	"use-tqdm-on-load":                 idleSwitch(ownLogs),
	"disable-access-log-for-endpoints": idle(ownLogs),
	"disable-fastapi-docs":             idleSwitch("there is no /docs page"),
	"uds":                              only("HTTP is served on TCP only"),
	"ssl-ca-certs":                     only("clients' certificates are not checked; use --api-key"),
	"ssl-cert-reqs":                    only("clients' certificates are not checked; use --api-key", "0"),
	"shutdown-timeout":                 only("use --drain-timeout, as in --drain-timeout 30s"),
}

var (
	shortNames = map[string]string{
		"-h": "help", "-q": "quantization", "-O": "optimization-level", "-cc": "compilation-config", "-sc": "speculative-config",
		"-tp": "tensor-parallel-size", "-pp": "pipeline-parallel-size", "-dp": "data-parallel-size", "-ep": "enable-expert-parallel",
		"-dcp": "decode-context-parallel-size", "-pcp": "prefill-context-parallel-size", "-dpl": "data-parallel-size-local",
	}
	// wordLists take every word up to the next flag.
	wordLists = []string{"served-model-name", "api-key", "lora-modules", "cudagraph-capture-sizes"}
	// jsonFlags are those of Baton's own that may be given key by key.
	jsonFlags = []string{"hf-overrides", "override-generation-config", "default-chat-template-kwargs", "kv-transfer-config", "kv-events-config", "speculative-config"}
	// speculativeKeys are flags that each stand for one key of --speculative-config.
	speculativeKeys = map[string]string{"spec-method": "method", "spec-model": "model", "spec-tokens": "num_speculative_tokens"}
)

// A substitute stands in for values of one of Baton's own flags that only vLLM has, and gives the same answers.
type substitute struct {
	of            []string
	value, reason string
}

var substitutes = map[string]substitute{
	"load-format": {[]string{"safetensors", "pt", "hf", "fastsafetensors", "instanttensor", "runai_streamer"}, "auto", "the format of the weights is detected"},
	"block-size":  {[]string{"256", "512"}, "128", "blocks have 128 tokens, which is Baton's most, and --num-gpu-blocks-override counts those"},
}
