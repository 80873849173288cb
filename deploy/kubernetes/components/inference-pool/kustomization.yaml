# A gateway and llm-d's endpoint picker take the place of Baton's proxies. The picker needs each
# endpoint's queue, KV use and KV events, which a proxy does not have, and an endpoint must answer
# a whole request, so the pool is colocated workers.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [pool.yaml]
patches:
  - patch: &delete '{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}'
    target: {name: baton-proxy|baton-prefill}
  - patch: *delete
    target: {kind: Service, name: baton}
  - path: worker.yaml
    target: {kind: Deployment, name: baton-decode}
  - path: network.yaml
  - path: namespace.yaml
