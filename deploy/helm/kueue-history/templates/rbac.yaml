{{- range list "watcher" "api" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kueue-history.metadata" (list $ .) | nindent 2 }}
{{- end }}

{{- $watcher := include "kueue-history.account" (list . "watcher") | fromYaml }}
{{- include "kueue-history.role" (list . "watcher" (list $watcher) "") }}

{{- if .Values.rbac.perNamespace }}
{{- if or (empty .Values.record.onlyNamespaces) (join "" .Values.record.onlyNamespaces | regexMatch "[^a-z0-9-]") }}
{{- fail "rbac.perNamespace needs exact names, not patterns, in record.onlyNamespaces" }}
{{- end }}
{{- range .Values.record.onlyNamespaces }}
{{- include "kueue-history.role" (list $ "namespace-watcher" (list $watcher) .) }}
{{- end }}
{{- end }}

{{- if .Values.kueue.readSettings }}
{{- include "kueue-history.role" (list . "kueue-settings" (list $watcher) .Values.kueue.namespace) }}
{{- end }}

{{- /* The watcher reviews the callers of its /metrics. */}}
{{- $api := include "kueue-history.account" (list . "api") | fromYaml }}
{{- include "kueue-history.role" (list . "reviewer" (list $api $watcher) "") }}

{{- include "kueue-history.role" (list . "auditor" .Values.rbac.auditors "") }}

{{- $scraper := include "kueue-history.account" (list . "scraper") | fromYaml }}
{{- include "kueue-history.role" (list . "metrics-reader" (ternary (list $scraper) list .Values.serviceMonitor.enabled) "") }}
