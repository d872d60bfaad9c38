# A volume made by hand, and a claim that selects it. The class "" means that none is ever provisioned.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: archive
  labels:
    holds: photos
spec:
  capacity:
    storage: 1Ti
  accessModes: [ReadOnlyMany]
  persistentVolumeReclaimPolicy: Retain
  hostPath:
    path: /srv/archive
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: photos
spec:
  storageClassName: ""
  accessModes: [ReadOnlyMany]
  selector:
    matchLabels:
      holds: photos
  resources:
    requests:
      storage: 100Gi
