//go:build deploy

package test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// testTiersExample runs a worker of the example on a CPU, with a small host tier and a fresh folder for its volume.
func (c *cluster) testTiersExample(t *testing.T) {
	spec := podsOf(t, tiersExample)["baton-decode"]
	for i, volume := range spec.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			spec.Spec.Volumes[i].VolumeSource = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		}
	}
	container := &spec.Spec.Containers[0]
	container.Args, container.Resources.Limits = append(container.Args, "--device=cpu", "--kv-offloading-size=0.02"), nil
	series, err := clusterapi.NewClient("http://"+c.runAside(t, spec, 4).address("http"), "").Metrics(t.Context())
	check(t, err)
	if disk := series.Sum("baton_kv_tier_limit_bytes", `tier="disk"`); disk != 450<<30 {
		t.Errorf("the disk tier has %v bytes", disk)
	}
}
