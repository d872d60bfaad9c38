apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ledger
spec:
  storageClassName: gold
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
