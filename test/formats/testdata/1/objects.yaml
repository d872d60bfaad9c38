apiVersion: v1
items:
- allowVolumeExpansion: true
  apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    annotations:
      chandler.storage/namespace: chandler-system
      chandler.storage/published: delete
    creationTimestamp: "2026-12-25T06:51:20Z"
    name: delete
    resourceVersion: "5"
    uid: b2c926bf-dfd9-42f8-b995-681be4997943
  provisioner: chandler.storage
  reclaimPolicy: Delete
  volumeBindingMode: Immediate
- allowVolumeExpansion: true
  apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    annotations:
      chandler.storage/namespace: chandler-system
      chandler.storage/published: kept
    creationTimestamp: "2026-12-25T06:51:20Z"
    name: kept
    resourceVersion: "3"
    uid: f646d295-857e-4e75-a9cf-f5490476bcdd
  provisioner: chandler.storage
  reclaimPolicy: Delete
  volumeBindingMode: Immediate
- allowVolumeExpansion: true
  apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    annotations:
      chandler.storage/namespace: chandler-system
      chandler.storage/published: retain
    creationTimestamp: "2026-12-25T06:51:20Z"
    name: retain
    resourceVersion: "4"
    uid: 3990f762-a685-44bd-9c8e-d01995311f4f
  provisioner: chandler.storage
  reclaimPolicy: Retain
  volumeBindingMode: Immediate
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    annotations:
      chandler.storage/attributes: '{"path":"/srv/chandler-format-1/volumes/default_kept_pvc-358a81a0-9145-44b4-a4f9-d535294c1474"}'
      chandler.storage/backend: local
      chandler.storage/cluster: 662c1286-524f-4632-abda-4c515c60d617
      chandler.storage/id: default_kept_pvc-358a81a0-9145-44b4-a4f9-d535294c1474
      chandler.storage/installation: chandler-gtstbopscikv
      chandler.storage/keep-deleted-for: 876000h0m0s
      chandler.storage/location: w53v4b2rnzovrhilm3ovmn6fa3
      chandler.storage/name: pvc-358a81a0-9145-44b4-a4f9-d535294c1474
      chandler.storage/reclaim-after: "2126-12-01T06:51:21Z"
      chandler.storage/released-from: 358a81a0-9145-44b4-a4f9-d535294c1474
      pv.kubernetes.io/bound-by-controller: "yes"
      pv.kubernetes.io/provisioned-by: chandler.storage
    creationTimestamp: "2026-12-25T06:51:20Z"
    finalizers:
    - chandler.storage/reclaim
    - kubernetes.io/pv-protection
    labels:
      chandler.storage/backend: local
    name: pvc-358a81a0-9145-44b4-a4f9-d535294c1474
    resourceVersion: "38"
    uid: 6ff2e6e3-10a4-443b-b830-38157d818b81
  spec:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    claimRef:
      apiVersion: v1
      kind: PersistentVolumeClaim
      name: kept
      namespace: default
      uid: 358a81a0-9145-44b4-a4f9-d535294c1474
    hostPath:
      path: /srv/chandler-format-1/volumes/default_kept_pvc-358a81a0-9145-44b4-a4f9-d535294c1474
      type: Directory
    persistentVolumeReclaimPolicy: Delete
    storageClassName: kept
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T06:51:20Z"
    phase: Released
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    annotations:
      chandler.storage/attributes: '{"path":"/srv/chandler-format-1/volumes/default_bound_pvc-7ba7d66e-5924-490a-82c7-7e8d75be0645"}'
      chandler.storage/backend: local
      chandler.storage/cluster: 662c1286-524f-4632-abda-4c515c60d617
      chandler.storage/id: default_bound_pvc-7ba7d66e-5924-490a-82c7-7e8d75be0645
      chandler.storage/installation: chandler-gtstbopscikv
      chandler.storage/location: w53v4b2rnzovrhilm3ovmn6fa3
      chandler.storage/name: pvc-7ba7d66e-5924-490a-82c7-7e8d75be0645
      pv.kubernetes.io/bound-by-controller: "yes"
      pv.kubernetes.io/provisioned-by: chandler.storage
    creationTimestamp: "2026-12-25T06:51:20Z"
    finalizers:
    - chandler.storage/reclaim
    - kubernetes.io/pv-protection
    labels:
      chandler.storage/backend: local
    name: pvc-7ba7d66e-5924-490a-82c7-7e8d75be0645
    resourceVersion: "11"
    uid: b407de14-3b01-4708-8329-97a0eacb176b
  spec:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    claimRef:
      apiVersion: v1
      kind: PersistentVolumeClaim
      name: bound
      namespace: default
      uid: 7ba7d66e-5924-490a-82c7-7e8d75be0645
    hostPath:
      path: /srv/chandler-format-1/volumes/default_bound_pvc-7ba7d66e-5924-490a-82c7-7e8d75be0645
      type: Directory
    persistentVolumeReclaimPolicy: Delete
    storageClassName: delete
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T06:51:20Z"
    phase: Bound
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    annotations:
      chandler.storage/attributes: '{"path":"/srv/chandler-format-1/volumes/default_retained_pvc-7ce848a8-de52-4d14-810e-6e6e21e79233"}'
      chandler.storage/backend: local
      chandler.storage/cluster: 662c1286-524f-4632-abda-4c515c60d617
      chandler.storage/id: default_retained_pvc-7ce848a8-de52-4d14-810e-6e6e21e79233
      chandler.storage/installation: chandler-gtstbopscikv
      chandler.storage/location: w53v4b2rnzovrhilm3ovmn6fa3
      chandler.storage/name: pvc-7ce848a8-de52-4d14-810e-6e6e21e79233
      pv.kubernetes.io/bound-by-controller: "yes"
      pv.kubernetes.io/provisioned-by: chandler.storage
    creationTimestamp: "2026-12-25T06:51:20Z"
    finalizers:
    - kubernetes.io/pv-protection
    labels:
      chandler.storage/backend: local
    name: pvc-7ce848a8-de52-4d14-810e-6e6e21e79233
    resourceVersion: "37"
    uid: a7616ab2-1ea5-4764-b51f-c23c9ef92518
  spec:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    claimRef:
      apiVersion: v1
      kind: PersistentVolumeClaim
      name: retained
      namespace: default
      uid: 7ce848a8-de52-4d14-810e-6e6e21e79233
    hostPath:
      path: /srv/chandler-format-1/volumes/default_retained_pvc-7ce848a8-de52-4d14-810e-6e6e21e79233
      type: Directory
    persistentVolumeReclaimPolicy: Retain
    storageClassName: retain
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T06:51:20Z"
    phase: Released
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      pv.kubernetes.io/bind-completed: "yes"
      pv.kubernetes.io/bound-by-controller: "yes"
    creationTimestamp: "2026-12-25T06:51:20Z"
    finalizers:
    - kubernetes.io/pvc-protection
    name: bound
    namespace: default
    resourceVersion: "13"
    uid: 7ba7d66e-5924-490a-82c7-7e8d75be0645
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
    storageClassName: delete
    volumeMode: Filesystem
    volumeName: pvc-7ba7d66e-5924-490a-82c7-7e8d75be0645
  status:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    phase: Bound
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    creationTimestamp: "2026-12-25T06:51:21Z"
    finalizers:
    - kubernetes.io/pvc-protection
    name: unfinished
    namespace: default
    resourceVersion: "40"
    uid: d4f85f28-161e-4695-a56b-145e7ec122ed
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
    storageClassName: delete
    volumeMode: Filesystem
  status:
    phase: Pending
kind: List
metadata:
  resourceVersion: ""
