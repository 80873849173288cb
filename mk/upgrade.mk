# docs/dev/testing.md describes this check.

# The commit of the last release.
RELEASE := 8a15be2
RELEASE_DIR := .cache/release-$(RELEASE)

.PHONY: upgrade-check

upgrade-check: setup $(RELEASE_DIR)/baton ## Upgrade a loaded cluster from the last release, and check its flags, routes, metrics and files [FLAGS=]
	BATON_RELEASE_BINARY="$(CURDIR)/$(RELEASE_DIR)/baton" go test -tags upgrade -count=1 -parallel 4 -v -run 'TheRelease' ./e2e $(FLAGS)

bench-reuse: $(RELEASE_DIR)/baton

# The sources are removed afterwards, so that no search or linter finds two copies of the code.
$(RELEASE_DIR)/baton: | setup
	@git cat-file -e '$(RELEASE)^{commit}' 2>/dev/null || { \
		echo "The last release, commit $(RELEASE), is not in this clone. If the clone is shallow, run: git fetch --unshallow" >&2; exit 1; }
	rm -rf $(@D) && mkdir -p $(@D)/source
	git archive $(RELEASE) | tar -x -C $(@D)/source
	go build -C $(@D)/source -buildvcs=false -ldflags "-X main.version=$(RELEASE)" -o ../baton ./cmd/baton
	rm -rf $(@D)/source
