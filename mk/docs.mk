# Tests write the pages of docs/reference/, so `make test` fails when one is stale.

.PHONY: generate-docs

generate-docs: setup ## Regenerate the pages in docs/reference/
	go test -count=1 -run '^TestReferenceIsFresh$$' ./cmd/baton ./internal/metrics -update
