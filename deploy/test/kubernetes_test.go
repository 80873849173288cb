//go:build deploy

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func TestKubernetes(t *testing.T) {
	api := startControlPlane(t)
	t.Run("overlays", func(t *testing.T) {
		t.Run("rdma", testRDMAOverlay)
		for _, overlay := range []string{overlays + "cpu", overlays + "gpu", overlays + "tensor-parallel", "testdata/shared-cache", tiersExample} {
			t.Run(overlay[strings.LastIndex(overlay, "/")+1:], func(t *testing.T) { testRestrictedOverlay(t, overlay, "baton-decode") })
		}
		t.Run("node", func(t *testing.T) { testRestrictedOverlay(t, overlays+"node", "baton-node") })
		t.Run("existing-weights", testExistingWeightsExample)
		t.Run("inference-pool", testInferencePoolOverlay)
		t.Run("monitoring", testMonitoringOverlay)
	})
	t.Run("cluster", func(t *testing.T) {
		c := &cluster{api: api, node: startNode(t, api)}
		c.install(t)
		c.load = startLoad(t, api, c.apiKey)
		for _, step := range []struct {
			name string
			run  func(*testing.T)
		}{
			{"1P1D", func(t *testing.T) { c.awaitHandOffs(t, 1, 1) }},
			{"least privilege", testLeastPrivilege},
			{"apply again", c.testApplyAgain},
			{"scale to 2P3D", c.testScale},
			{"restart the API server", c.testOutage},
			{"replace every pod", c.testRollout},
			{"Prometheus", c.testPrometheus},
			{"several GPUs for each worker", c.testTensorParallelOverlay},
			{"a node in one pod", c.testNodeOverlay},
			{"a member of an InferencePool", c.testPoolMember},
			{"a worker with tiers", c.testTiersExample},
		} {
			if !t.Run(step.name, step.run) || t.Failed() {
				return
			}
		}
		t.Logf("%d requests were answered, and none failed", c.load.answered.Load())
	})
}

// cluster is the CPU overlay at work.
type cluster struct {
	api    *controlPlane
	node   *node
	load   *load
	apiKey string
}

// install applies the manifests, waits for the Job to come and go, and returns the cluster key.
func (c *cluster) install(t *testing.T) string {
	mustRun(t, "kubectl", "apply", "-k", "testdata/tiny")
	mustRun(t, "kubectl", "wait", "--for=delete", "job/baton-keys", "--timeout", waitLimit.String())
	apiKey, err := c.api.secret("baton-keys", "api-key")
	check(t, err)
	clusterKey, err := c.api.secret("baton-keys", "cluster-key")
	check(t, err)
	if len(apiKey) != 64 || len(clusterKey) != 64 || apiKey == clusterKey {
		t.Fatalf("the keys are %q and %q", apiKey, clusterKey)
	}
	c.apiKey = apiKey
	return clusterKey
}

func (c *cluster) workers() []*pod { return c.node.serving("prefill", "decode") }

// awaitHandOffs waits until both proxies have just the workers that are up, and each of those has moved KV.
func (c *cluster) awaitHandOffs(t *testing.T, prefill, decode int) {
	t.Helper()
	eventually(t, func() error {
		proxies := c.node.serving("proxy")
		if got := [3]int{len(proxies), len(c.node.serving("prefill")), len(c.node.serving("decode"))}; got != [3]int{2, prefill, decode} {
			return fmt.Errorf("proxy, prefill and decode have %v pods", got)
		}
		var want []string
		for _, worker := range c.workers() {
			want = append(want, worker.Labels["baton/role"]+" "+worker.address("http"))
			series, err := clusterapi.NewClient("http://"+worker.address("http"), "").Metrics(t.Context())
			if err != nil || series.Sum("baton_kv_transfers_total", `outcome="ok"`) == 0 || series.Sum("baton_kv_transfer_bytes_total") == 0 {
				return fmt.Errorf("%s has moved no KV (error: %v)", worker.Name, err) //nolint:errorlint // it may be nil
			}
		}
		for _, proxy := range proxies {
			workers, err := clusterapi.NewClient("http://"+proxy.address("http"), c.apiKey).ReadyWorkers(t.Context())
			if err != nil {
				return err
			}
			if len(workers) != len(want) || slices.ContainsFunc(workers, func(w clusterapi.Worker) bool { return !slices.Contains(want, w.Role+" "+w.HTTPAddress) }) {
				return fmt.Errorf("%s has the workers %v, want %v", proxy.Name, workers, want)
			}
		}
		return nil
	})
}

func testLeastPrivilege(t *testing.T) {
	for _, denied := range [][2]string{
		{"baton-proxy", "list pods --all-namespaces"}, {"baton-proxy", "patch pods"}, {"baton-proxy", "get secrets/baton-keys"},
		{"baton-keys", "get secrets/baton-hub"}, {"baton-keys", "create secrets"},
	} {
		args := append([]string{"auth", "can-i", "--as", "system:serviceaccount:baton:" + denied[0]}, strings.Fields(denied[1])...)
		if answer, _ := run("", "kubectl", args...); strings.TrimSpace(answer) != "no" {
			t.Errorf("may %s %s? %s", denied[0], denied[1], answer)
		}
	}
}

func (c *cluster) testApplyAgain(t *testing.T) {
	apiKey := c.apiKey
	clusterKey, err := c.api.secret("baton-keys", "cluster-key")
	check(t, err)
	if c.install(t) != clusterKey || c.apiKey != apiKey {
		t.Error("a key has changed")
	}
	_, err = clusterapi.NewClient("http://"+c.node.serving("proxy")[0].address("http"), "").ReadyWorkers(t.Context())
	check(t, refused(err, "401"))
}

func (c *cluster) testScale(t *testing.T) {
	mustRun(t, "kubectl", "scale", "deployment/baton-prefill", "--replicas=2")
	mustRun(t, "kubectl", "scale", "deployment/baton-decode", "--replicas=3")
	c.awaitHandOffs(t, 2, 3)
}

func (c *cluster) testOutage(t *testing.T) {
	c.api.kill()
	for _, proxy := range c.node.serving("proxy") {
		proxy.awaitLog(t, "cannot watch pods")
	}
	c.load.awaitMore(t, 20)
	c.awaitHandOffs(t, 2, 3)
	c.api.start()
	for _, proxy := range c.node.serving("proxy") {
		proxy.awaitLog(t, "watching pods again")
	}
}

// testRollout replaces the workers under the proxies that saw the outage, and then those.
func (c *cluster) testRollout(t *testing.T) {
	for component, old := range [][]*pod{c.workers(), c.node.serving("proxy")} {
		selector := "--selector=app.kubernetes.io/component=" + []string{"worker", "proxy"}[component]
		mustRun(t, "kubectl", "rollout", "restart", "deployment", selector)
		wait := []string{"wait", "--for=delete", "--timeout", waitLimit.String()}
		for _, p := range old {
			wait = append(wait, "pod/"+p.Name)
		}
		mustRun(t, "kubectl", wait...)
		c.awaitHandOffs(t, 2, 3)
	}
}
