# docs/dev/benchmarking.md describes each of these. They want the machine to themselves.
# Results go to dist/bench. FLAGS are passed on; --help lists them.

BENCH_ARGS = $(strip $(if $(MODEL),--model "$(MODEL)") $(FLAGS))
GGUF_ENV := $(TOOLS)/python-gguf
# A load that a small model on a few cores can take.
XPYD_LOAD ?= --input-len 256 --output-len 32 --random-range-ratio 0.5 --num-prompts 30 --goodput "ttft:3000 tpot:50"

.PHONY: bench-xpyd bench-smoothness bench-grammars bench-speculation bench-agreement plan-check plan-speed record-results generate-results generate-docs bench-reuse

# A run's summary names the make command that gave it.
bench-% plan-check chaos chaos-quick: export BENCH_COMMAND = \
	$(strip make $@ $(foreach name,MODEL ROWS ROUNDS SEED TRACE FLAGS,$(if $($(name)),$(name)="$($(name))")))

# Only a summary that is already published is replaced, so the page has a method for each.
PUBLISHED = $(wildcard $(patsubst %,bench/results/%.yaml,$(or $(NAMES),*)))
RECORDED = $(wildcard $(PUBLISHED:bench/results/%=dist/bench/%))

record-results: ## Publish the summaries of the latest runs in dist/bench [NAMES="failover serving-*"]
	cp $(or $(RECORDED),$(error dist/bench has no such summary: run a benchmark first)) bench/results/
	@$(MAKE) --no-print-directory generate-results

generate-docs: generate-results

generate-results: ## Write docs/reference/results.md from bench/results
	page="$$(go run ./bench/results)" && printf '%s\n' "$$page" > docs/reference/results.md

bench-xpyd: build ## Sweep the rate on each layout, and write an HTML report [MODEL= XPYD_LOAD= FLAGS=]
	go run ./bench/xpyd $(XPYD_LOAD) $(BENCH_ARGS)

bench-smoothness: build $(GGUF_ENV)/installed ## Inter-token latency under long prompts, against undivided workers and llama.cpp [LLAMA_SERVER=]
	go run ./bench/smoothness --python $(GGUF_ENV)/bin/python --llama-server "$(LLAMA_SERVER)" $(BENCH_ARGS)

bench-grammars: build ## Decode throughput at 16 streams with and without a grammar [MODEL= ROUNDS=12]
	go run ./bench/grammars $(if $(ROUNDS),--rounds $(ROUNDS)) $(BENCH_ARGS)

bench-speculation: build $(GGUF_ENV)/installed ## Decode with n-grams and with a draft model, against plain decoding and llama.cpp [LLAMA_SERVER= ROUNDS=3]
	@mkdir -p $(dir $(SPECULATION_JSON))
	go run ./bench/speculation --python $(GGUF_ENV)/bin/python --llama-server "$(LLAMA_SERVER)" --json $(SPECULATION_JSON) \
		$(if $(ROUNDS),--rounds $(ROUNDS)) $(BENCH_ARGS)

# The release's binary is a prerequisite in upgrade.mk.
bench-reuse: build $(GGUF_ENV)/installed ## Multi-turn traffic that overflows the pools, against the last release and llama.cpp [LLAMA_SERVER=]
	go run ./bench/reuse --release $(RELEASE_DIR)/baton --python $(GGUF_ENV)/bin/python --llama-server "$(LLAMA_SERVER)" $(BENCH_ARGS)

bench-agreement: build interop-tools ## Check baton bench against vllm bench serve
	go run ./bench/agreement --vllm $(INTEROP_TORCH_ENV)/bin/vllm $(BENCH_ARGS)

plan-check: build ## Check the planner against real runs of 12 workloads [FLAGS=--replay]
	go run ./bench/plancheck $(BENCH_ARGS)

plan-speed: build ## Time a simulation of 100,000 requests on 256 workers
	bash -c 'time bin/baton plan bench/gpu/shapes/llama-3.1-8b --gpu h100 --layouts 96P160D \
		--num-prompts 100000 --request-rate 2000 --goodput ttft:500 tpot:50'
