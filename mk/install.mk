# docs/dev/testing.md describes these.

# A user who is not root gets a prefix that needs no sudo. A package is staged for the system.
PREFIX ?= $(if $(DESTDIR)$(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
DIST = dist/baton-$(VERSION)-linux-$(shell go env GOARCH).tar.gz

.PHONY: install uninstall dist dist-check

# sudo often drops Go from PATH, so `make build && sudo make install` does without it.
install: $(if $(shell command -v go || test -x bin/baton || echo missing),build) ## Install baton and its shell completion [PREFIX= DESTDIR=]
	@DESTDIR="$(DESTDIR)" scripts/install.sh "$(PREFIX)" bin/baton

uninstall: ## Remove what `make install` put there [PREFIX= DESTDIR=]
	@DESTDIR="$(DESTDIR)" scripts/install.sh "$(PREFIX)" --remove

dist: setup ## Pack a tarball for Linux hosts that have no libzmq
	scripts/dist.sh "$(VERSION)" "$(DIST)"

dist-check: dist ## Run a cluster from the tarball, and from an install of a fresh clone
	scripts/dist_check.sh "$(DIST)"
