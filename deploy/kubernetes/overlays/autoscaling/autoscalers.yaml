# The signals are recording rules, which prometheus-adapter serves. Both roles scale
# slowly, since a new worker has a model to load and an old one takes its prefix cache with it.
#
# More prefill workers are needed when prompts queue.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: baton-prefill
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: baton-prefill}
  minReplicas: 1
  maxReplicas: 4
  metrics:
    - type: Pods
      pods:
        metric: {name: "pod:baton_queued_requests:avg1m"}
        target: {type: AverageValue, averageValue: "2"}
  behavior:
    scaleUp:
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
---
# More decode workers are needed when the KV pool or the batch is full.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: baton-decode
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: baton-decode}
  minReplicas: 1
  maxReplicas: 4
  metrics:
    - type: Pods
      pods:
        metric: {name: "pod:baton_kv_held_ratio:avg1m"}
        target: {type: AverageValue, averageValue: 700m}
    - type: Pods
      pods:
        metric: {name: "pod:baton_queued_requests:avg1m"}
        target: {type: AverageValue, averageValue: "2"}
  behavior:
    scaleUp:
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
