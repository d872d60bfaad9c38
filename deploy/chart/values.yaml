# chandler's configuration, in HCL. Required: --set-file config=chandler.hcl
# It is kept in a Secret, and the running pods take up a change without a restart.
config: ""

# Secrets in the release's namespace. Key KEY of Secret NAME is file("/run/secrets/NAME/KEY").
secrets: []

image:
  repository: chandler
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Vendors' plugins. Each image runs once, before chandler, and must copy its
# chandler-plugin-NAME into /plugins.
#   - name: acme
#     image: acme/chandler-plugin-acme:1.0
#     command: [cp, /chandler-plugin-acme, /plugins/]   # default: the image's own
plugins: []

# Jobs that the cluster's own controllers have been turned off for. attach needs binder.
takeover:
  binder: false
  attach: false

# One leads and the rest stand by.
replicas: 2
# How long a leader that has died holds up the next.
leaseDuration: 15s

log:
  level: info
  format: text

metrics:
  # Also serves /healthz and /readyz.
  port: 9090

rbac:
  create: true
serviceAccount:
  create: true
  # The default is the name of the Deployment.
  name: ""
  # Such as a cloud's workload identity.
  annotations: {}

# As in a container. A plugin gets only the variables that its reference lists.
env: []
envFrom: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests:
    cpu: 50m
    memory: 128Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# The default prefers a different node for each replica.
affinity: {}
