{{- $api := list . "api" }}
{{- $tls := .Values.api.tlsSecret }}
{{- $files := include "kueue-history.files" . }}
{{- if and .Values.database.readUrlKey (not .Values.database.existingSecret) }}
{{- fail "database.readUrlKey is a key of database.existingSecret, which is not set" }}
{{- end }}
{{- include "kueue-history.deployment" $api }}
      {{- if not .Values.database.readUrlKey }}
      {{- include "kueue-history.migration" $api | nindent 6 }}
      {{- end }}
      containers:
        - name: api
          args:
            - serve
            - --listen=0.0.0.0:8080
            - --auth=kubernetes
            - {{ print "--cluster=" .Values.cluster | quote }}
            {{- if $tls }}
            - --tls-cert=/etc/kueue-history/tls/tls.crt
            - --tls-key=/etc/kueue-history/tls/tls.key
            {{- end }}
            {{- range $name, $_ := fromYaml $files }}
            - --{{ $name }}=/etc/kueue-history/files/{{ $name }}
            {{- end }}
            {{- range .Values.api.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "kueue-history.serving" ($tls | empty | ternary "HTTP" "HTTPS") | nindent 10 }}
          {{- include "kueue-history.container" $api | nindent 10 }}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/kueue-history/tls, readOnly: true}
            {{- end }}
            {{- if $files }}
            - {name: files, mountPath: /etc/kueue-history/files, readOnly: true}
            {{- end }}
      {{- include "kueue-history.volumes" . | nindent 6 }}
        {{- if $files }}
        - name: files
          configMap:
            name: {{ include "kueue-history.name" $api }}
        {{- end }}
        {{- with $tls }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
{{- with $files }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "kueue-history.metadata" $api | nindent 2 }}
data: {{- indent 2 . }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kueue-history.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kueue-history.labels" $api | nindent 4 }}
  {{- with .Values.api.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.api.service.type }}
  selector: {{- include "kueue-history.selector" $api | nindent 4 }}
  ports:
    - name: {{ $tls | empty | ternary "http" "https" }}
      port: {{ .Values.api.service.port }}
      targetPort: http
