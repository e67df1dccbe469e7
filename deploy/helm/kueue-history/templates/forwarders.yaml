{{- $shared := list . "forwarder" }}
{{- range $name, $own := .Values.forwarders }}
{{- $forwarder := list $ (print "forward-" $name) }}
{{- $container := include "kueue-history.container" $shared | fromYaml }}
{{- $keys := dict (ternary "OTLP" "WEBHOOK" (eq $own.type "otlp")) ($own.urlKey | default "url") "WEBHOOK_SECRET" $own.signingKey "HEADER" $own.headersKey }}
{{- range $variable, $key := $keys }}
{{- if $key }}
{{- $source := dict "secretKeyRef" (dict "name" $own.existingSecret "key" $key) }}
{{- $_ := set $container "env" (append $container.env (dict "name" (print "KUEUE_HISTORY_" $variable) "valueFrom" $source)) }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kueue-history.metadata" $forwarder | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "kueue-history.selector" $forwarder | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kueue-history.labels" $forwarder | nindent 8 }}
      {{- with $.Values.forwarder.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "kueue-history.pod" $shared | nindent 6 }}
      automountServiceAccountToken: false
      {{- include "kueue-history.migration" $shared | nindent 6 }}
      containers:
        - name: forwarder
          args:
            - forward
            # Releases that share a database each forward their own cluster, from their own cursor.
            - {{ printf "--name=%s.%s" $.Values.cluster $name | quote }}
            - {{ print "--cluster=" $.Values.cluster | quote }}
            {{- if eq $own.type "slack" }}
            - --format=slack
            {{- end }}
            {{- with $.Values.forwarder.baseUrl }}
            - {{ print "--base-url=" . | quote }}
            {{- end }}
            {{- range $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- toYaml $container | nindent 10 }}
      {{- include "kueue-history.volumes" $ | nindent 6 }}
{{- end }}
