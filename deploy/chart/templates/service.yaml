# Headless, so that a scraper finds every replica and not one at random.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "chandler.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "chandler.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "chandler.selector" . | nindent 4 }}
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
