# Each worker keeps 32 GiB of KV in its own memory, and all share 450 GiB on a volume that outlasts them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../overlays/gpu, claim.yaml]
patches:
  - path: worker.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/component=worker}
