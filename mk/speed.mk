# The CPU engine and the tokenizer against their peers. docs/dev/benchmarking.md has the method.

SPEED_ENV := $(TOOLS)/python-engine-bench
GPERFTOOLS_VERSION := 2.18.1
GPERFTOOLS := $(TOOLS)/gperftools-$(GPERFTOOLS_VERSION)
BENCH_RESULTS ?= .cache/bench-results
SPECULATION_JSON := $(BENCH_RESULTS)/speculation.json

IK_FLAG = $(if $(IK_LLAMA_CPP),--ik-llama-cpp $(IK_LLAMA_CPP))

.PHONY: bench bench-engine bench-perplexity bench-tokenizer bench-table test-bench

# Earlier figures go first, so that a part that fails shows as not measured.
bench: ## Run every comparison with a peer and print the table of targets; wants the machine to itself
	rm -f $(BENCH_RESULTS)/*.json $(SERVING_JSON)
	@$(MAKE) --jobs 1 --keep-going bench-engine $(if $(IK_LLAMA_CPP),bench-perplexity) bench-tokenizer bench-serving bench-speculation; status=$$?; \
		$(MAKE) --no-print-directory bench-table && exit $$status

# Without vLLM the other rivals are still measured.
bench-engine: setup-tests $(SPEED_ENV)/installed ## Compare the CPU engine with llama.cpp, ik_llama.cpp and vLLM [IK_LLAMA_CPP=] [FLAGS="--rows ... --threads ... --model ..."]
	-$(MAKE) $(INTEROP_TORCH_ENV)/installed $(GPERFTOOLS)/installed
	$(SPEED_ENV)/bin/python bench/engine_compare.py --results $(BENCH_RESULTS) $(IK_FLAG) \
		--vllm $(INTEROP_TORCH_ENV) --tcmalloc $(GPERFTOOLS)/lib/libtcmalloc_minimal.so $(FLAGS)

bench-perplexity: setup-tests $(SPEED_ENV)/installed ## Compare the perplexity of int8 and int4 with that of ik_llama.cpp's formats; needs IK_LLAMA_CPP=
	$(SPEED_ENV)/bin/python bench/perplexity_compare.py --results $(BENCH_RESULTS) $(IK_FLAG) $(FLAGS)

bench-tokenizer: setup $(SPEED_ENV)/installed ## Compare the tokenizer with Hugging Face's
	$(SPEED_ENV)/bin/python bench/tokenizer_compare.py --results $(BENCH_RESULTS)

bench-table: ## Print the table of targets from the latest figures of each part
	@$(PYTHON) bench/table.py --results $(BENCH_RESULTS) --serving $(SERVING_JSON) $(SPECULATION_JSON)

test-bench: ## Test the table of targets and the choice of a peer's setting
	$(PYTHON) -m unittest discover --start-directory bench

# This compiles llama.cpp for the processor at hand.
$(SPEED_ENV)/installed: bench/requirements.txt | setup-tests
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet -r $<
	@touch $@

# vLLM asks for this allocator.
$(GPERFTOOLS)/installed:
	$(MICROMAMBA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
		gperftools=$(GPERFTOOLS_VERSION)
	@touch $@
