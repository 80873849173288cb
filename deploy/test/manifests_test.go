//go:build deploy

package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	overlays     = "../kubernetes/overlays/"
	tiersExample = "../kubernetes/examples/kv-tiers"
)

// render returns an overlay's resources of these kinds.
func render(t *testing.T, overlay string, kinds ...string) (resources []string) {
	t.Helper()
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(mustRun(t, "kubectl", "kustomize", overlay)))
	for {
		var resource json.RawMessage
		err := documents.Decode(&resource)
		if errors.Is(err, io.EOF) {
			return resources
		}
		check(t, err)
		if slices.Contains(kinds, decode[metav1.TypeMeta](t, string(resource)).Kind) {
			resources = append(resources, string(resource))
		}
	}
}

// decode reads JSON or YAML.
func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// podsOf returns a pod for each of an overlay's workloads. Pod security is
// enforced on pods, and only warned of on what makes them.
func podsOf(t *testing.T, overlay string) map[string]corev1.Pod {
	pods := map[string]corev1.Pod{}
	for _, resource := range render(t, overlay, "Deployment", "Job") {
		workload := decode[struct {
			Metadata metav1.ObjectMeta
			Spec     struct{ Template corev1.Pod }
		}](t, resource)
		pod := workload.Spec.Template
		pod.APIVersion, pod.Kind, pod.Name = "v1", "Pod", workload.Metadata.Name
		pods[pod.Name] = pod
	}
	return pods
}

func admit(resource any) error {
	text, err := json.Marshal(resource)
	if err == nil {
		_, err = run(string(text), "kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-")
	}
	return err
}

func refused(err error, words string) error {
	if err == nil || !strings.Contains(err.Error(), words) {
		return fmt.Errorf("want a refusal with %q, got: %v", words, err) //nolint:errorlint // it may be nil
	}
	return nil
}

// applyNamespace makes what must exist for the rest of an overlay to be tried.
func applyNamespace(t *testing.T, overlay string) {
	_, err := run(strings.Join(render(t, overlay, "Namespace", "ServiceAccount"), "\n"), "kubectl", "apply", "-f", "-")
	check(t, err)
	// A controller makes the workers' account, and until then their pods are refused for the lack of it.
	eventually(t, func() error {
		_, err := run("", "kubectl", "get", "serviceaccount/default")
		return err
	})
}

// testRestrictedOverlay is given the name of a workload that serves the model.
func testRestrictedOverlay(t *testing.T, overlay, worker string) {
	applyNamespace(t, overlay)
	mustRun(t, "kubectl", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-k", overlay)
	pods := podsOf(t, overlay)
	if pods[worker].Name == "" || pods["baton-keys"].Name == "" {
		t.Fatalf("the workloads are %v", slices.Sorted(maps.Keys(pods)))
	}
	violating := new(pods[worker]).DeepCopy()
	violating.Spec.Containers[0].SecurityContext.AllowPrivilegeEscalation = new(true)
	eventually(t, func() error { return refused(admit(violating), `violates PodSecurity "restricted`) })
	for _, pod := range pods {
		check(t, admit(pod))
		checkGracePeriod(t, pod.Spec)
	}
	if requests := pods[worker].Spec.Containers[0].Resources.Requests; requests.StorageEphemeral().IsZero() || requests.Memory().IsZero() {
		t.Errorf("a worker requests %v", requests)
	}
}

func testExistingWeightsExample(t *testing.T) {
	_, err := run(`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"}`, "kubectl", "apply", "-f", "-")
	check(t, err)
	testRestrictedOverlay(t, "../kubernetes/examples/existing-weights", "baton-decode")
}

func checkGracePeriod(t *testing.T, pod corev1.PodSpec) {
	container := pod.Containers[0]
	for _, arg := range container.Args {
		if text, ok := strings.CutPrefix(arg, "--drain-timeout="); ok {
			needed, err := time.ParseDuration(text)
			check(t, err)
			if container.Lifecycle != nil {
				needed += time.Duration(container.Lifecycle.PreStop.Sleep.Seconds) * time.Second
			}
			if grace := time.Duration(*pod.TerminationGracePeriodSeconds) * time.Second; grace < needed+5*time.Second {
				t.Errorf("%v may take %s to stop, and has %s", container.Args, needed, grace)
			}
		}
	}
}

func testRDMAOverlay(t *testing.T) {
	pods := podsOf(t, overlays+"rdma")

	// Under `restricted`, its workers are refused for just the documented exceptions.
	applyNamespace(t, overlays+"gpu")
	check(t, admit(pods["baton-proxy"]))
	err := admit(pods["baton-prefill"])
	check(t, refused(err, `must not include "IPC_LOCK", "SETUID"`))
	_, reasons, _ := strings.Cut(err.Error(), `"restricted:latest": `)
	const want = "unrestricted capabilities, runAsNonRoot != true, runAsUser=0"
	if got := regexp.MustCompile(` \(.*?\)|\n`).ReplaceAllString(reasons, ""); got != want {
		t.Errorf("the exceptions are %q, want %q", got, want)
	}

	checkRDMAWorkerOwnsTheCache(t, pods["baton-prefill"].Spec)

	applyNamespace(t, overlays+"rdma")
	mustRun(t, "kubectl", "apply", "--dry-run=server", "--validate=strict", "-k", overlays+"rdma")
	for _, pod := range pods {
		eventually(t, func() error { return admit(pod) })
	}
}

// checkRDMAWorkerOwnsTheCache starts the container's command with the privileges that a runtime
// would give it, and a shell in the place of baton, on a cache that another overlay has used.
func checkRDMAWorkerOwnsTheCache(t *testing.T, pod corev1.PodSpec) {
	container, user := pod.Containers[0], int(*pod.SecurityContext.RunAsUser)
	const cache = "/run/used-cache"
	check(t, os.Mkdir(cache, 0o755))
	check(t, os.Chown(cache, user, user))
	capabilities := "-all"
	for _, added := range container.SecurityContext.Capabilities.Add {
		capabilities += ",+" + strings.ToLower(string(added))
	}
	runtime := strings.Fields(fmt.Sprintf("--reuid=%d --regid=%d --clear-groups --no-new-privs --inh-caps=-all --bounding-set=%s",
		*container.SecurityContext.RunAsUser, *pod.SecurityContext.RunAsGroup, capabilities))
	launcher := container.Command[:max(0, len(container.Command)-1)]
	script := `touch $0/blob && stat -c %u $0/blob && grep CapEff /proc/self/status`
	got := mustRun(t, "setpriv", slices.Concat(runtime, launcher, []string{"sh", "-c", script, cache})...)
	if want := fmt.Sprintf("%d\nCapEff:\t%016x\n", user, 1<<unix.CAP_IPC_LOCK); got != want {
		t.Errorf("the owner of a download and the worker's capabilities are %q, want %q", got, want)
	}
}

func testMonitoringOverlay(t *testing.T) {
	if scalers := render(t, overlays+"monitoring", "HorizontalPodAutoscaler"); len(scalers) > 0 {
		t.Errorf("monitoring would change the number of workers: %v", scalers)
	}
	mustRun(t, "kubectl", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-k", overlays+"autoscaling")
	for _, kind := range []string{"podmonitors", "prometheusrules"} {
		mustRun(t, "kubectl", "create", "-f", os.Getenv("BATON_TEST_CRDS")+"/monitoring.coreos.com_"+kind+".yaml")
	}
	eventually(t, func() error {
		_, err := run("", "kubectl", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-k", overlays+"monitoring")
		return err
	})
	misspelt := strings.Replace(render(t, overlays+"monitoring", "PodMonitor")[0], "honorLabels", "honourLabels", 1)
	check(t, refused(admit(json.RawMessage(misspelt)), "unknown field"))
}
