// Package kubediscovery owns the list of workers that Kubernetes knows. It
// watches the pods of one namespace by label, which takes only the verbs list
// and watch. Whether a worker is fit for work is for the proxy to find out.
package kubediscovery

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/baton-serving/baton/internal/metrics"
)

// DefaultSelector matches the workers of the manifests in deploy/kubernetes.
const DefaultSelector = "app.kubernetes.io/name=baton,app.kubernetes.io/component=worker"

// client-go would wait up to a minute between tries, which is longer than a
// rolling update takes to replace a worker.
var backoff = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 2 * time.Second}

// Config says which pods are workers. Only Log must be set.
type Config struct {
	// Kubeconfig is a file. Without one, $KUBECONFIG, ~/.kube/config and the pod's own account are tried.
	Kubeconfig string
	// Namespace defaults to that of the kubeconfig's context, or of this pod.
	Namespace string
	// Selector is a label selector, and defaults to DefaultSelector.
	Selector string
	Log      *slog.Logger
}

// Watcher follows the pods.
type Watcher struct {
	client              rest.Interface
	namespace, selector string
	log                 *slog.Logger
	contact             *contact
}

// New checks cfg, and does not yet call the API server.
func New(cfg Config) (*Watcher, error) {
	selector, err := labels.Parse(cmp.Or(cfg.Selector, DefaultSelector))
	if err != nil {
		return nil, fmt.Errorf("the label selector %q: %w", cfg.Selector, err)
	}
	client, namespace, err := newClient(cfg.Kubeconfig, cfg.Namespace)
	if err != nil {
		return nil, err
	}
	log := cfg.Log.With("namespace", namespace)
	return &Watcher{client: client, namespace: namespace, selector: selector.String(), log: log, contact: &contact{log: log, series: metrics.NewKubernetes()}}, nil
}

// Register adds the series that tell whether the list is current.
func (w *Watcher) Register(registry prometheus.Registerer) {
	registry.MustRegister(w.contact.series.Up, w.contact.series.Failures)
}

// Run calls update with the workers' gRPC addresses, sorted, once they are known
// and whenever they change, until ctx ends. While the API server is away it
// keeps trying and calls nothing, so the last list stands.
func (w *Watcher) Run(ctx context.Context, update func(grpcAddresses []string)) error {
	var known []string // nil until the first list
	var listed listing
	store := cache.NewUndeltaStore(func(pods []any) {
		if addresses := listed.update(pods); known == nil || !slices.Equal(addresses, known) {
			known = addresses
			w.log.Info("Kubernetes lists the workers", "selector", w.selector, "pods", len(pods), "addresses", addresses)
			update(slices.Clone(addresses))
		}
	}, cache.MetaNamespaceKeyFunc)

	// contact reports an outage once, where client-go would at every try.
	quiet := logr.Discard()
	reflector := cache.NewReflectorWithOptions(w.listWatch(), &corev1.Pod{}, store, cache.ReflectorOptions{Logger: &quiet, Backoff: new(backoff)})
	reflector.RunWithContext(logr.NewContext(ctx, quiet))
	return nil
}

func (w *Watcher) listWatch() cache.ListerWatcher {
	pods := cache.NewFilteredListWatchFromClient(w.client, "pods", w.namespace, func(options *metav1.ListOptions) {
		options.LabelSelector = w.selector
	})
	return listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := pods.ListWithContext(ctx, options)
			if err != nil {
				w.contact.lost(ctx, err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := pods.WatchWithContext(ctx, options)
			if err != nil {
				w.contact.lost(ctx, err)
			} else {
				w.contact.made()
			}
			return events, err
		},
	}}
}

// listThenWatch keeps client-go from trying a streamed list first. An API server
// that lacks them refuses, which would look like an outage.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }
