# The shipped PTX on the interpreter, which docs/dev/ptx-interpreter.md describes.

PTX_COVERAGE := .cache/ptx-coverage
TRITON_ENV := $(TOOLS)/python-triton

.PHONY: test-ptx test-ptx-model test-ptx-triton

test-ptx: setup-tests ## Run the shipped PTX; fail on a race, on low coverage, or if a planted fault goes unnoticed
	rm -rf $(PTX_COVERAGE) && mkdir -p $(PTX_COVERAGE)
	go run ./internal/testkit/standin/build
	STANDIN_COVERAGE_DIR="$(CURDIR)/$(PTX_COVERAGE)" go test -count=1 ./internal/device/cuda
	STANDIN_COVERAGE_DIR="$(CURDIR)/$(PTX_COVERAGE)" go test -count=1 -run 'GPU|Launch' ./internal/model
	STANDIN_COVERAGE_DIR="$(CURDIR)/$(PTX_COVERAGE)" go test -count=1 -run '^TestGPUClusterAnswersAsOneWorkerDoes$$/./^PUT_ASYNC$$' ./e2e
	STANDIN_COMPUTE_CAPABILITY=80 go test -count=1 -run 'GPU|Launch' ./internal/model
	go test -count=1 -tags mutation ./internal/testkit/standin/mutation
	go run ./internal/testkit/standin/coverage $(PTX_COVERAGE) internal/device/cuda/ptx/*.ptx

test-ptx-model: setup-tests ## Ask SmolLM2 through proxy, prefill and decode, on the interpreter or with BATON_TEST_GPU=real
	go test -count=1 -v -tags realmodel -run '^TestGPUClusterGivesTransformersTokens' ./e2e

test-ptx-triton: setup-tests $(TRITON_ENV)/installed ## Check the interpreter on PTX from Triton, which it installs
	standins=$$(go run ./internal/testkit/standin/build) && \
		TRITON_CACHE_DIR=.cache/triton TRITON_DEFAULT_FP_FUSION=1 \
		$(TRITON_ENV)/bin/python -B scripts/check_interpreter.py "$$standins/libcuda.so.1"
