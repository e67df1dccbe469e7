{{- $watcher := list . "watcher" }}
{{- $record := .Values.record }}
{{- include "kueue-history.deployment" $watcher }}
      {{- include "kueue-history.migration" $watcher | nindent 6 }}
      containers:
        - name: watcher
          args:
            - watch
            # A CronJob judges, with memory of its own.
            - --no-judge
            - --listen=0.0.0.0:8080
            - --auth=kubernetes
            - {{ print "--cluster=" .Values.cluster | quote }}
            - {{ print "--kueue-namespace=" .Values.kueue.namespace | quote }}
            - {{ print "--kueue-deployment=" .Values.kueue.deployment | quote }}
            - {{ print "--kueue-config-map=" .Values.kueue.configMap | quote }}
            {{- include "kueue-history.tlsArgs" $watcher | nindent 12 }}
            {{- range $record.onlyNamespaces }}
            - {{ print "--only-namespace=" . | quote }}
            {{- end }}
            {{- range $record.excludeNamespaces }}
            - {{ print "--exclude-namespace=" . | quote }}
            {{- end }}
            {{- range $record.dropLabels }}
            - {{ print "--drop-label=" . | quote }}
            {{- end }}
            {{- range $record.keepAnnotations }}
            - {{ print "--keep-annotation=" . | quote }}
            {{- end }}
            {{- range $record.extraKinds }}
            - {{ printf "--owner-kind=%s.%s" .kind .group | quote }}
            {{- end }}
            {{- with .Values.retention }}
            - {{ print "--retention=" . | quote }}
            {{- end }}
            {{- if .Values.database.readUrlKey }}
            # The API cannot write, so the watcher keeps the feed for it.
            - --feed
            {{- end }}
            {{- range .Values.watcher.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "kueue-history.serving" $watcher | nindent 10 }}
          {{- include "kueue-history.container" $watcher | nindent 10 }}
            {{- include "kueue-history.tlsMount" $watcher | nindent 12 }}
      {{- include "kueue-history.volumes" . | nindent 6 }}
        {{- include "kueue-history.tlsVolume" $watcher | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "kueue-history.metadata" $watcher | nindent 2 }}
spec:
  clusterIP: None
  # An unready watcher's metrics are the ones that matter most.
  publishNotReadyAddresses: true
  selector: {{- include "kueue-history.selector" $watcher | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: http, appProtocol: {{ include "kueue-history.scheme" $watcher }}}
