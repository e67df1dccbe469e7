{{- if .Values.serviceMonitor.enabled }}
{{- $scraper := list . "scraper" }}
{{- $name := include "kueue-history.name" $scraper }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kueue-history.metadata" $scraper | nindent 2 }}
automountServiceAccountToken: false
---
# Kubernetes fills in a token that can read /metrics and nothing more.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "kueue-history.metadata" $scraper | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "kueue-history.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kueue-history.labels" $scraper | fromYaml | merge (deepCopy .Values.serviceMonitor.labels) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "kueue-history.releaseSelector" . | nindent 6 }}
  endpoints:
    {{- range $component := list "watcher" "api" }}
    {{- $server := list $ $component }}
    - port: {{ eq $component "api" | ternary (include "kueue-history.scheme" $server) "metrics" }}
      interval: {{ $.Values.serviceMonitor.interval }}
      # Our "namespace" and "cluster" labels are about workloads, not about the scraped Pod.
      honorLabels: true
      authorization:
        credentials: {name: {{ $name }}, key: token}
      {{- with include "kueue-history.tlsSecret" $server }}
      scheme: https
      tlsConfig:
        {{- if and $.Values.serviceMonitor.tlsConfig (eq . $.Values.api.tlsSecret) }}
        {{- toYaml $.Values.serviceMonitor.tlsConfig | nindent 8 }}
        {{- else }}
        serverName: {{ include "kueue-history.host" $server }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
        {{- end }}
      {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $alerts := list . "alerts" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "kueue-history.name" $alerts }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kueue-history.labels" $alerts | fromYaml | merge (deepCopy .Values.prometheusRule.labels) | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | required "the chart lacks files/alerts.yaml" | nindent 2 }}
{{- end }}
