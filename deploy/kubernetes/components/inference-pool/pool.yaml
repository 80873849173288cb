apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: baton
  namespace: baton
  labels: {app.kubernetes.io/name: baton}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: baton, baton/role: undivided}
  targetPorts: [{number: 8000}]
  # The Service that llm-d's chart makes for a release named baton.
  endpointPickerRef:
    name: baton-epp
    port: {number: 9002}
    # Any worker gives the same answer, so without the picker only cache hits are lost.
    failureMode: FailOpen
