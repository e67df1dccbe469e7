{{- range $component := list "watcher" "api" }}
{{- if gt (int (get $.Values $component).replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kueue-history.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "kueue-history.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
