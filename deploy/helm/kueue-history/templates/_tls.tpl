{{/* Not NAME-tls, which is what people call a Secret of their own. */}}
{{- define "kueue-history.generatedSecret" -}}
{{ include "kueue-history.name" (list . "generated-tls") }}
{{- end }}

{{/* The Secret that the API or the watcher serves TLS with. Empty for plain HTTP. */}}
{{- define "kueue-history.tlsSecret" -}}
{{- $root := first . }}
{{- $generated := ternary (include "kueue-history.generatedSecret" $root) "" $root.Values.tls.enabled }}
{{- (get $root.Values (last .)).tlsSecret | default $generated }}
{{- end }}

{{- define "kueue-history.scheme" -}}
{{ include "kueue-history.tlsSecret" . | empty | ternary "http" "https" }}
{{- end }}

{{/* The name that a client in the cluster expects of the API or the watcher. */}}
{{- define "kueue-history.host" -}}
{{ include "kueue-history.fullname" (first .) }}{{ eq (last .) "api" | ternary "" "-watcher" }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{/* These three go among a Pod's arguments, mounts and volumes. */}}
{{- define "kueue-history.tlsArgs" -}}
{{- if include "kueue-history.tlsSecret" . -}}
- --tls-cert=/etc/kueue-history/tls/tls.crt
- --tls-key=/etc/kueue-history/tls/tls.key
{{- end }}
{{- end }}

{{- define "kueue-history.tlsMount" -}}
{{- if include "kueue-history.tlsSecret" . -}}
- {name: serving-tls, mountPath: /etc/kueue-history/tls, readOnly: true}
{{- end }}
{{- end }}

{{- define "kueue-history.tlsVolume" -}}
{{- with include "kueue-history.tlsSecret" . -}}
- name: serving-tls
  secret:
    secretName: {{ quote . }}
{{- end }}
{{- end }}
