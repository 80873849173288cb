package kubediscovery

import (
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// portName names the container port on which a worker serves gRPC.
const portName = "grpc"

// listing is the pods that are listed now. A restarted kubelet forgets its probes' results,
// and may report healthy pods as pending or not started. So a pod that has once been listed
// stays until it ends, and the proxy finds out for itself whether it answers.
type listing map[types.UID]bool

// update returns the addresses of the pods that are listed from now on. It is never nil.
func (l *listing) update(pods []any) []string {
	addresses, listed := []string{}, listing{}
	for _, item := range pods {
		pod := item.(*corev1.Pod)
		if address, ok := grpcAddress(pod, (*l)[pod.UID]); ok {
			addresses, listed[pod.UID] = append(addresses, address), true
		}
	}
	*l = listed
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// grpcAddress does not ask whether the pod is Ready. A worker that is cordoned is
// not, nor is one whose node has lost the control plane, and the proxy needs both.
func grpcAddress(pod *corev1.Pod, listed bool) (string, bool) {
	phase := pod.Status.Phase
	if pod.DeletionTimestamp != nil || phase == corev1.PodSucceeded || phase == corev1.PodFailed || pod.Status.PodIP == "" {
		return "", false
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == portName && (listed || (phase == corev1.PodRunning && started(pod, container.Name))) {
				return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort))), true
			}
		}
	}
	return "", false
}

// started is false while the container's startup probe has yet to pass, as it loads its model.
func started(pod *corev1.Pod, container string) bool {
	return !slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.Name == container && status.Started != nil && !*status.Started
	})
}
