apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: baton-kv
  namespace: baton
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
