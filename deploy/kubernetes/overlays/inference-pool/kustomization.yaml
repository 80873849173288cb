# The component works on the cpu and tensor-parallel overlays too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../gpu]
components: [../../components/inference-pool]
