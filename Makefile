# `make help` lists the targets.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PYTHON ?= python3
FUZZTIME ?= 10s

# The kernels and libzmq are C.
export CGO_ENABLED := 1

# Tools are installed on first use. Their version is in their path, so changing
# it here installs the new one. Python tools are pinned in scripts/requirements-*.txt.
TOOLS := .cache/tools
GOLANGCI_LINT_VERSION := v2.15.0
PROTOC_GEN_GO_VERSION := v1.36.12
PROTOC_GEN_GO_GRPC_VERSION := v1.6.2
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
PROTOC_GEN_GO := $(TOOLS)/protoc-gen-go-$(PROTOC_GEN_GO_VERSION)/protoc-gen-go
PROTOC_GEN_GO_GRPC := $(TOOLS)/protoc-gen-go-grpc-$(PROTOC_GEN_GO_GRPC_VERSION)/protoc-gen-go-grpc
LINT_ENV := $(TOOLS)/python-lint
GENERATE_ENV := $(TOOLS)/python-generate

UP_ARGS = $(strip $(if $(PORT),--port $(PORT)) $(if $(MODEL),"$(MODEL)"))

.PHONY: build run demo test test-race test-race-quick test-jitter test-limits test-reuse test-state test-models test-large-models fuzz lint lint-go lint-scripts generate check-generated setup setup-tests clean help

build: setup ## Build bin/baton
	go build -ldflags "-X main.version=$(VERSION)" -o bin/baton ./cmd/baton

run: build ## Start a cluster, send a sample request, serve until Ctrl-C [MODEL= PORT=]
	bin/baton up --sample $(UP_ARGS)

demo: build ## The same, but exit after the sample request [MODEL= PORT=]
	bin/baton up --sample --exit $(UP_ARGS)

# -count=1 because Go's test cache cannot see into the binary that e2e builds.
# More tests than cores run at once, since many only wait for a deadline.
test: setup-tests ## Run the tests; needs no hub and no GPU
	go test -count=1 -parallel 4 ./...

test-race: setup-tests ## The same with the race detector
	go test -race -count=1 -parallel 4 ./...

# The rest is mostly arithmetic and parsing, and e2e runs it with the race detector too.
CONCURRENT_PACKAGES := ./e2e ./kvconnector/... ./proxy/... \
	$(addprefix ./internal/,api/... cluster/... engine engine/kvtier fetch host/... load/loadgen model/hub nvidia/... routing/kvindex vllm/kvevents vllm/pool worker/holdings)

# These run the same goroutines as other tests with another size, model or file, or run one at a time.
REPEATED_TESTS := EveryPairOfSizes|WindowedExperts|^TestOther(Architectures|Groupings)|Int4|PlantedFault|^TestTheFilesOfTheRelease|^TestPlanCalibrates|^TestSimulation|^TestASeedReplays

test-race-quick: setup-tests ## The race detector on the concurrent packages, without the tests that repeat others' concurrency
	go test -race -vet=off -count=1 -parallel 4 -skip '$(REPEATED_TESTS)' $(CONCURRENT_PACKAGES)

test-jitter: setup-tests ## The same while random threads are held up, to find tests that count on timing; Linux only [FLAGS=]
	go build -o bin/jitter ./internal/testkit/jitter
	go test -count=1 -parallel 4 -timeout 30m -exec "$(CURDIR)/bin/jitter" ./... $(FLAGS)

test-limits: setup ## Send requests at and past each documented limit, and check memory and CPU; Linux only [FLAGS=]
	go test -tags limits -count=1 -timeout 30m -v -run 'TheLimits' ./e2e $(FLAGS)

test-reuse: setup-tests ## Check that no turn is computed twice, for each kind of model, tier, size and GPU carrier [FLAGS=]
	go test -tags reuse -count=1 -timeout 30m -v -run '^TestReuse' ./e2e $(FLAGS)

test-state: setup-tests ## Hand off latent KV and recurrent state, by each connector and between all sizes [FLAGS=]
	go test -tags state -count=1 -timeout 30m -v -run '^TestState' ./kvconnector/conformance ./e2e $(FLAGS)

test-models: setup ## Run the tests that download real models
	go test -tags realmodel -count=1 -run '^TestReal' $$(grep -rl --include='*_test.go' '^//go:build.*realmodel' ./e2e ./internal | xargs -n1 dirname | sort -u)

test-large-models: setup ## Run Granite MoE and SmolLM3-3B through a hand-off; downloads 9 GB and needs 14 GB of RAM
	go test -tags realmodel -count=1 -timeout 30m -v -run '^TestLarge' ./e2e

fuzz: setup ## Run each fuzz target briefly [FUZZTIME=10s]
	scripts/fuzz.sh $(FUZZTIME)

lint: lint-go lint-scripts ## Check Go, Python and shell sources

lint-go: setup $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run

lint-scripts: $(LINT_ENV)/installed
	$(LINT_ENV)/bin/ruff check
	$(LINT_ENV)/bin/ruff format --check
	$(LINT_ENV)/bin/mypy .
	$(LINT_ENV)/bin/shellcheck .ci/run scripts/*.sh deploy/gpu-bundle/*.sh deploy/kubernetes/base/*.sh

# $(call protoc,DIR) writes the generated files under DIR/proto.
protoc = $(GENERATE_ENV)/bin/python -m grpc_tools.protoc -I. \
	--plugin=$(PROTOC_GEN_GO) --go_out=paths=source_relative:$(1) \
	--plugin=$(PROTOC_GEN_GO_GRPC) --go-grpc_out=paths=source_relative:$(1) \
	proto/*.proto

generate check-generated: $(GENERATE_ENV)/installed $(PROTOC_GEN_GO) $(PROTOC_GEN_GO_GRPC)

generate: ## Regenerate the Go code in proto/
	$(call protoc,.)

check-generated: ## Fail if `make generate` would change anything
	@rm -rf .cache/generated && mkdir -p .cache/generated
	@$(call protoc,.cache/generated)
	@for fresh in .cache/generated/proto/*; do \
		diff -u "proto/$${fresh##*/}" "$$fresh" || { echo "proto/ is stale: run make generate" >&2; exit 1; }; \
	done

setup: ## Install a C compiler, pkg-config and libzmq if they are missing
	@scripts/setup.sh

setup-tests:
	@scripts/setup.sh --tests

clean: ## Remove the binary and the installed tools
	rm -rf bin .cache

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include mk/*.mk

# What CI's later steps need, so that it can be downloaded while the earlier ones run.
.PHONY: ci-tools
ci-tools: $(KUBE_TOOLS)/installed $(BROWSER_ENV)/installed $(INTEROP_ENV)/installed $(INTEROP_GO_CLIENT)

$(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(PROTOC_GEN_GO):
	GOBIN="$(CURDIR)/$(@D)" go install google.golang.org/protobuf/cmd/protoc-gen-go@$(PROTOC_GEN_GO_VERSION)

$(PROTOC_GEN_GO_GRPC):
	GOBIN="$(CURDIR)/$(@D)" go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@$(PROTOC_GEN_GO_GRPC_VERSION)

$(TOOLS)/python-%/installed: scripts/requirements-%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet -r $<
	@touch $@
