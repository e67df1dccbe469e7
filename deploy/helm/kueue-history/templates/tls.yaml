{{- if and .Values.tls.enabled (not (and .Values.api.tlsSecret .Values.watcher.tlsSecret)) }}
{{- $name := include "kueue-history.generatedSecret" . }}
{{- $fullname := include "kueue-history.fullname" . }}

{{- /* Loopback is for `kubectl port-forward`. */}}
{{- $names := list "localhost" "127.0.0.1" "::1" }}
{{- range $service := list $fullname (print $fullname "-watcher") }}
{{- $inNamespace := printf "%s.%s" $service $.Release.Namespace }}
{{- $names = concat $names (list $service $inNamespace (print $inNamespace ".svc") (print $inNamespace ".svc.cluster.local")) }}
{{- end }}
{{- $names = concat $names .Values.tls.extraNames | uniq | sortAlpha }}

{{- /* A template cannot read a certificate, so the Secret's annotations say what it is good for. */}}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name }}
{{- $data := $kept.data }}
{{- $expires := dig "metadata" "annotations" "kueue-history.io/expires" "" $kept }}
{{- $sameNames := eq (dig "metadata" "annotations" "kueue-history.io/names" "" $kept) (join "," $names) }}
{{- if not (and $sameNames (gt $expires (dateInZone "2006-01-02" (dateModify "8760h" now) "UTC"))) }}
{{- $addresses := list }}
{{- $hosts := list }}
{{- range $names }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $hosts = append $hosts . }}{{ end }}
{{- end }}
{{- /* The authority's key is kept nowhere, so whoever trusts it trusts this one certificate. */}}
{{- $authority := genCAWithKey (print $fullname " authority") 3650 (genPrivateKey "ecdsa") }}
{{- $issued := genSignedCertWithKey $fullname $addresses $hosts 3650 $authority (genPrivateKey "ecdsa") }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- $expires = dateInZone "2006-01-02" (dateModify "87600h" now) "UTC" }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "kueue-history.metadata" (list . "generated-tls") | nindent 2 }}
  annotations:
    kueue-history.io/names: {{ join "," $names | quote }}
    kueue-history.io/expires: {{ quote $expires }}
data: {{- toYaml $data | nindent 2 }}
---
# For clients, who must not read the Secret.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "kueue-history.metadata" (list . "generated-ca") | nindent 2 }}
data:
  ca.crt: {{ get $data "ca.crt" | b64dec | quote }}
{{- end }}
