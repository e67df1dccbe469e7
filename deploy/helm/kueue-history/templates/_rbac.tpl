{{/*
A role with the rules "kueue-history.rules.NAME", and its binding if there are subjects.
Takes (list $ NAME subjects namespace). With no namespace it is cluster-wide.
*/}}
{{- define "kueue-history.role" }}
{{- $named := slice . 0 2 }}
{{- $namespace := index . 3 }}
{{- $kind := $namespace | empty | ternary "ClusterRole" "Role" }}
{{- $metadata := include "kueue-history.clusterMetadata" $named | fromYaml }}
{{- with $namespace }}
{{- $_ := set $metadata "namespace" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include (print "kueue-history.rules." (index . 1)) (first .) | trim | nindent 2 }}
{{- with index . 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "kueue-history.listAndWatch" -}}
{{- range $group, $resources := . }}
- apiGroups: [{{ quote $group }}]
  resources: {{ toJson $resources }}
  verbs: [list, watch]
{{- end }}
{{- end }}

{{/* The UID of kube-system keeps the watcher and the API out of another cluster's history. */}}
{{- define "kueue-history.identifyCluster" -}}
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}

{{- define "kueue-history.rules.namespace-watcher" -}}
{{ include "kueue-history.listAndWatch" (.Files.Get "files/recorded.yaml" | fromYaml).namespaced }}
{{- range .Values.record.extraKinds }}
{{- include "kueue-history.listAndWatch" (dict .group (list .resource)) }}
{{- end }}
{{- end }}

{{- define "kueue-history.rules.watcher" -}}
{{ include "kueue-history.listAndWatch" (.Files.Get "files/recorded.yaml" | fromYaml).clusterWide }}
{{- if not .Values.rbac.perNamespace }}
{{- include "kueue-history.rules.namespace-watcher" . }}
{{- end }}
{{ include "kueue-history.identifyCluster" . }}
{{- end }}

{{- define "kueue-history.rules.kueue-settings" -}}
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [{{ quote .Values.kueue.deployment }}]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ quote .Values.kueue.configMap }}]
  verbs: [list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [c1f6bfd2.kueue.x-k8s.io]
  verbs: [list, watch]
{{- end }}

{{- define "kueue-history.rules.reviewer" -}}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{ include "kueue-history.identifyCluster" . }}
{{- end }}

{{/* The cluster has no such resource, so this opens history and nothing else. */}}
{{- define "kueue-history.rules.auditor" -}}
- apiGroups: [kueue-history.io]
  resources: [history]
  verbs: [get]
{{- end }}

{{- define "kueue-history.rules.metrics-reader" -}}
- nonResourceURLs: [/metrics]
  verbs: [get]
{{- end }}
