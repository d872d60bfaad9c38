apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: disk
spec:
  storageClassName: block
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
