# The picker must run in the pool's namespace, and its chart's pod does not meet `restricted`. Workers still do.
apiVersion: v1
kind: Namespace
metadata:
  name: baton
  labels:
    pod-security.kubernetes.io/enforce: baseline
