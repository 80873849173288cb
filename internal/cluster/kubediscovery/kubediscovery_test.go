package kubediscovery

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const patience = time.Minute

func runningPod(ip string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: "at-" + ip, UID: types.UID(ip), ResourceVersion: "2"},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "sidecar", Ports: []corev1.ContainerPort{{Name: "admin", ContainerPort: 15000}}},
			{Name: "baton", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8000}, {Name: "grpc", ContainerPort: 8001}}},
		}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip},
	}
}

func TestWhichPodsAreListed(t *testing.T) {
	loading := func(container string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: container, Started: new(false)}}
		}
	}
	for name, test := range map[string]struct {
		change func(*corev1.Pod)
		want   string
	}{
		"not ready": {func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
		}, "192.0.2.1:8001"},
		"IPv6":             {func(p *corev1.Pod) { p.Status.PodIP = "2001:db8::1" }, "[2001:db8::1]:8001"},
		"sidecar starting": {loading("sidecar"), "192.0.2.1:8001"},
		"loading":          {loading("baton"), ""},
		"no address":       {func(p *corev1.Pod) { p.Status.PodIP = "" }, ""},
		"evicted":          {func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, ""},
		"being deleted":    {func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }, ""},
		"no gRPC port":     {func(p *corev1.Pod) { p.Spec.Containers[1].Ports[1].Name = "other" }, ""},
	} {
		pod := runningPod("192.0.2.1")
		test.change(pod)
		if got := strings.Join(new(listing).update([]any{pod}), ","); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// apiServer serves the pods of one namespace. With none stored it is away.
type apiServer struct {
	pods  atomic.Pointer[corev1.Pod]
	added chan *corev1.Pod
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	pod := s.pods.Load()
	if pod == nil || r.URL.Path != "/api/v1/namespaces/serving/pods" || r.FormValue("labelSelector") != "tier=model" {
		http.Error(w, "away", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if r.FormValue("watch") == "" {
		_ = json.NewEncoder(w).Encode(corev1.PodList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: []corev1.Pod{*pod},
		})
		return
	}
	for {
		w.(http.Flusher).Flush()
		select {
		case pod := <-s.added:
			if pod == nil {
				return
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"type": "ADDED", "object": pod})
		case <-r.Context().Done():
			return
		}
	}
}

func writeKubeconfig(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func awaitSeries(t *testing.T, registry prometheus.Gatherer, name string, wanted func(float64) bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		families, _ := registry.Gather()
		for _, family := range families {
			if series := family.Metric[0]; family.GetName() == name && wanted(series.GetGauge().GetValue()+series.GetCounter().GetValue()) {
				return
			}
		}
	}
	t.Fatalf("%s never took the wanted value", name)
}

func TestListStandsThroughAnOutageAndThenCatchesUp(t *testing.T) {
	api := &apiServer{added: make(chan *corev1.Pod)}
	api.pods.Store(runningPod("192.0.2.1"))
	server := httptest.NewServer(api)
	defer server.Close()
	var log strings.Builder
	watcher, err := New(Config{Selector: "tier=model", Log: slog.New(slog.NewTextHandler(&log, nil)), Kubeconfig: writeKubeconfig(t, fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, namespace: serving}}]
clusters: [{name: test, cluster: {server: %q}}]`, server.URL))})
	if err != nil {
		t.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	watcher.Register(registry)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	updates := make(chan []string, 16)
	go func() {
		defer close(updates)
		_ = watcher.Run(ctx, func(addresses []string) { updates <- addresses })
	}()
	expect := func(want ...string) {
		t.Helper()
		if got := <-updates; !slices.Equal(got, want) {
			t.Fatalf("got the workers %v, want %v", got, want)
		}
	}

	expect("192.0.2.1:8001")
	api.added <- runningPod("192.0.2.1") // changes nothing, so it is not reported
	// Nor does a restarted kubelet, which has yet to run the startup probe again.
	reprobed := runningPod("192.0.2.1")
	reprobed.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "baton", Started: new(false)}}
	api.added <- reprobed
	api.added <- runningPod("192.0.2.2")
	expect("192.0.2.1:8001", "192.0.2.2:8001")

	api.pods.Store(nil)
	api.added <- nil
	awaitSeries(t, registry, "baton_proxy_kubernetes_failures_total", func(count float64) bool { return count >= 2 })
	awaitSeries(t, registry, "baton_proxy_kubernetes_up", func(up float64) bool { return up == 0 })

	api.pods.Store(runningPod("192.0.2.3"))
	expect("192.0.2.3:8001")
	awaitSeries(t, registry, "baton_proxy_kubernetes_up", func(up float64) bool { return up == 1 })

	cancel()
	expect()
	for _, line := range []string{"cannot watch pods", "watching pods again"} {
		if count := strings.Count(log.String(), line); count != 1 {
			t.Errorf("%q is logged %d times:\n%s", line, count, &log)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for want, cfg := range map[string]Config{
		`label selector "a=b=c"`: {Selector: "a=b=c"},
		`namespace "No/Such"`:    {Namespace: "No/Such"},
		"no such file":           {Kubeconfig: filepath.Join(t.TempDir(), "missing")},
		"there is no kubeconfig": {Kubeconfig: writeKubeconfig(t, "")},
		"error loading config":   {Kubeconfig: writeKubeconfig(t, "clusters: 7")},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}
