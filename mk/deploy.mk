# docs/kubernetes.md says what these tests show.

KUBERNETES_VERSION := 1.34.3
ETCD_VERSION := 3.4.16
COMPOSE_VERSION := 5.5.1
KUBE_TOOLS := $(TOOLS)/kubernetes-$(KUBERNETES_VERSION)-etcd-$(ETCD_VERSION)-compose-$(COMPOSE_VERSION)
# Only the schemas of PodMonitor and PrometheusRule are read from it.
PROMETHEUS_OPERATOR := github.com/prometheus-operator/prometheus-operator@v0.92.1
# Only the schema of InferencePool is read from it.
INFERENCE_EXTENSION := sigs.k8s.io/gateway-api-inference-extension@v1.6.2
BROWSER_ENV := $(TOOLS)/python-browser
PROMETHEUS_RULE := deploy/kubernetes/overlays/monitoring/prometheusrule.yaml

.PHONY: test-deploy test-cluster test-statuspage generate-deploy

test-deploy: test-cluster test-statuspage ## Test deploy/ on a real control plane and Prometheus, and the status page; needs root and micromamba

# The tests get namespaces of their own, so they reach no network and leave no process or mount.
test-cluster: build $(KUBE_TOOLS)/installed
	@scripts/setup_deploy.sh promtool=prometheus bwrap=bubblewrap ip=iproute2 curl=curl systemd-analyze=systemd
	go mod download $(PROMETHEUS_OPERATOR) $(INFERENCE_EXTENSION)
	PATH="$(CURDIR)/$(KUBE_TOOLS)/bin:$$PATH" BATON_TEST_BINARY="$(CURDIR)/bin/baton" \
	BATON_TEST_CRDS="$$(go env GOMODCACHE)/$(PROMETHEUS_OPERATOR)/example/prometheus-operator-crd" \
	BATON_TEST_POOL_CRD="$$(go env GOMODCACHE)/$(INFERENCE_EXTENSION)/config/crd/bases/inference.networking.k8s.io_inferencepools.yaml" \
		go test -tags deploy -count=1 -timeout 20m -exec "unshare --net --pid --fork --kill-child --mount-proc" ./deploy/test $(FLAGS)

test-statuspage: build $(BROWSER_ENV)/installed ## Test the status page in headless Chromium [PICTURE= a file to save it in]
	@scripts/setup_deploy.sh chromium=chromium
	PICTURE="$(PICTURE)" $(BROWSER_ENV)/bin/python -m unittest discover --start-directory proxy/internal/statuspage --pattern '*_test.py' $(FLAGS)

# Kustomize cannot put a file into a resource's spec.
generate-deploy: ## Copy the alert rules into the PrometheusRule
	@{ printf '%s\n' '# Made from deploy/monitoring/rules.yaml by `make generate-deploy`.' \
		'apiVersion: monitoring.coreos.com/v1' 'kind: PrometheusRule' 'metadata:' '  name: baton' 'spec:'; \
		sed -e '/^#/d' -e 's/^./  &/' deploy/monitoring/rules.yaml; } >$(PROMETHEUS_RULE)

$(KUBE_TOOLS)/installed:
	@command -v micromamba >/dev/null || { echo "These tests install Kubernetes from conda-forge, and need micromamba on PATH." >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge \
		kubernetes-server=$(KUBERNETES_VERSION) kubernetes-client=$(KUBERNETES_VERSION) etcd=$(ETCD_VERSION) docker-compose=$(COMPOSE_VERSION)
	@touch $@
