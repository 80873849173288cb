apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: baton-workers
  namespace: baton
spec:
  ingress:
    # As with a proxy, the API key guards this port. A cloud's gateway is not a pod that a policy could name.
    - ports: [{port: http}]
    # The chart gives its pods this label when the pool is not its own.
    - from:
        - podSelector:
            matchLabels: {llm-d-router-standalone: baton-epp}
      ports: [{port: kv-events}, {port: kv-replay}]
