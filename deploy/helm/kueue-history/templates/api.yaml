{{- $api := list . "api" }}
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
            {{- include "kueue-history.tlsArgs" $api | nindent 12 }}
            {{- range $name, $_ := fromYaml $files }}
            - --{{ $name }}=/etc/kueue-history/files/{{ $name }}
            {{- end }}
            {{- range .Values.api.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "kueue-history.serving" $api | nindent 10 }}
          {{- include "kueue-history.container" $api | nindent 10 }}
            {{- include "kueue-history.tlsMount" $api | nindent 12 }}
            {{- if $files }}
            - {name: files, mountPath: /etc/kueue-history/files, readOnly: true}
            {{- end }}
      {{- include "kueue-history.volumes" . | nindent 6 }}
        {{- if $files }}
        - name: files
          configMap:
            name: {{ include "kueue-history.name" $api }}
        {{- end }}
        {{- include "kueue-history.tlsVolume" $api | nindent 8 }}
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
    - name: {{ include "kueue-history.scheme" $api }}
      appProtocol: {{ include "kueue-history.scheme" $api }}
      port: {{ .Values.api.service.port }}
      targetPort: http
