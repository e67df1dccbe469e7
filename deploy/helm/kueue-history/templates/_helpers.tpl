{{/* A template that is about one component takes (list $ "component"). */}}

{{/* Short enough for the longest suffix, and for the hash that a StatefulSet adds to its Pods' labels. */}}
{{- define "kueue-history.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 43 | trimSuffix "-" -}}
{{- end }}

{{- define "kueue-history.name" -}}
{{ include "kueue-history.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "kueue-history.releaseSelector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kueue-history.selector" -}}
{{ include "kueue-history.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "kueue-history.labels" -}}
{{- $root := first . -}}
{{ include "kueue-history.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{- define "kueue-history.clusterMetadata" -}}
name: {{ include "kueue-history.name" . }}
labels: {{- include "kueue-history.labels" . | nindent 2 }}
{{- end }}

{{- define "kueue-history.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "kueue-history.clusterMetadata" . }}
{{- end }}

{{- define "kueue-history.account" -}}
kind: ServiceAccount
name: {{ include "kueue-history.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "kueue-history.passwordRef" -}}
secretKeyRef:
  name: {{ .Values.postgres.existingSecret | default (include "kueue-history.name" (list . "postgres")) | quote }}
  key: password
{{- end }}

{{/* The API's files, as the data of a ConfigMap. Empty if there are none. */}}
{{- define "kueue-history.files" -}}
{{- range $name := list "rates" "objectives" }}
{{- with get $.Values $name }}
{{ $name }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
