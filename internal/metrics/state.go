package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// WatchRoleAndState registers the series of what may change in a live worker.
func WatchRoleAndState(registry prometheus.Registerer, roles []string, read func() (role string, cordoned, draining bool)) {
	flag := func(name, help string, labels prometheus.Labels, isSet func(role string, cordoned, draining bool) bool) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 {
			if isSet(read()) {
				return 1
			}
			return 0
		})
	}
	// The label is not "role", which scrape configurations add from the pod's.
	for _, name := range roles {
		flag("baton_worker_role", "1 for the role that the worker has now, which baton role or --rebalance may change.", prometheus.Labels{"current": name},
			func(role string, _, _ bool) bool { return role == name })
	}
	flag("baton_worker_cordoned", "1 while the worker is cordoned, so that proxies send it no new work.", nil, func(_ string, cordoned, _ bool) bool { return cordoned })
	flag("baton_worker_draining", "1 while the worker is shutting down.", nil, func(_ string, _, draining bool) bool { return draining })
}
