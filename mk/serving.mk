# What lies around the engine, beside its peers. docs/dev/benchmarking.md has the method.

SERVING_JSON ?= .cache/bench-serving.json
serving-wants = $(if $(ROWS),$(findstring $(1),$(ROWS)),all)

.PHONY: bench-serving

bench-serving: build ## Measure KV transfer, hand-off, proxy and start-up against their peers [ROWS=kv,proxy,... ROUNDS=5]
	$(if $(call serving-wants,proxy),$(MAKE) $(INTEROP_ENV)/installed)
	$(if $(call serving-wants,start),$(MAKE) $(INTEROP_TORCH_ENV)/installed)
	go build -o bin/bench-serving ./bench/serving
	@mkdir -p $(dir $(SERVING_JSON))
	bin/bench-serving --router $(INTEROP_ENV)/bin/vllm-router --vllm $(INTEROP_TORCH_ENV)/bin/vllm --json $(SERVING_JSON) \
		$(if $(ROWS),--rows $(ROWS)) $(if $(ROUNDS),--rounds $(ROUNDS)) $(BENCH_ARGS)
