# docs/dev/testing.md describes these runs.

CHAOS = go run ./bench/chaos $(if $(SEED),--seed $(SEED))

.PHONY: chaos chaos-quick chaos-netns bench-failover bench-eviction bench-routing bench-routing-scale

chaos: build ## Over 10,000 requests through 220 faults, every answer checked [SEED= FLAGS=]
	$(CHAOS) $(FLAGS)

chaos-quick: build ## The same with 32 faults, in about two minutes [SEED= FLAGS=]
	$(CHAOS) --requests 1000 --faults 32 $(FLAGS)

chaos-netns: build ## A cluster across network namespaces, with links taken down; needs root
	@command -v ip >/dev/null || { apt-get update -qq && apt-get install -y --no-install-recommends iproute2; }
	BATON_TEST_BINARY="$(CURDIR)/bin/baton" go test -tags netns -count=1 -v -run '^TestHostsOnANetwork$$' ./bench/chaos -require-namespaces

bench-failover: build ## Time the recovery from a kill, a freeze, a proxy's restart and a hang-up [MODEL= FLAGS=]
	go run ./bench/failover $(BENCH_ARGS)

bench-eviction: setup ## Count cache hits under the eviction policy and under LRU [TRACE=]
	go run ./bench/eviction $(if $(TRACE),--trace "$(TRACE)")

bench-routing: build ## Count prefill's work under each routing policy [SEED=]
	go run ./bench/routing $(if $(SEED),--seed $(SEED))

bench-routing-scale: build ## Time routing over 256 workers and 10 million reported blocks
	go run ./bench/routing/scale
