{{/* What the Pods of every component share. */}}
{{- define "kueue-history.pod" -}}
{{- $root := first . }}
{{- $own := get $root.Values (last .) -}}
# A Service's variables would start with KUEUE_HISTORY_, as the program's options do.
enableServiceLinks: false
securityContext:
  {{- $required := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- $chosen := ternary $own.podSecurityContext $root.Values.podSecurityContext (eq (last .) "postgres") }}
  {{- $chosen = $chosen | default dict }}
  {{- /* The checkpoint's Pod must be able to write on its volume. */}}
  {{- $writing := ternary (dict "fsGroup" $chosen.runAsGroup) dict (and (eq (last .) "checkpoint") (hasKey $chosen "runAsGroup")) }}
  {{- merge $required $chosen $writing | toYaml | nindent 2 }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $own $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "kueue-history.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* The top of the watcher's or the API's Deployment, down to the spec of its Pods. */}}
{{- define "kueue-history.deployment" -}}
{{- $own := get (first .).Values (last .) -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kueue-history.metadata" . | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  # The old Pod works on until the new one is ready, so a bad image or setting costs no history.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "kueue-history.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kueue-history.labels" . | nindent 8 }}
      {{- /* The API reads its files as it starts, so a change to them must replace its Pods. */}}
      {{- $files := ternary (include "kueue-history.files" (first .)) "" (eq (last .) "api") }}
      {{- with merge ($files | empty | ternary dict (dict "checksum/files" (sha256sum $files))) ($own.podAnnotations | default dict) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "kueue-history.pod" . | nindent 6 }}
      serviceAccountName: {{ include "kueue-history.name" . }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kueue-history.selector" . | nindent 14 }}
{{- end }}

{{/* A container of our image. It ends with the list of mounts, so that the caller can add to it. */}}
{{- define "kueue-history.container" -}}
{{- $root := first . }}
{{- $values := $root.Values -}}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "kueue-history.containerSecurity" . }}
resources: {{- toYaml (get $values (last .)).resources | nindent 2 }}
env:
  - name: KUEUE_HISTORY_LOG_LEVEL
    value: {{ $values.logLevel }}
  - name: KUEUE_HISTORY_DATABASE_URL
  {{- if $values.database.existingSecret }}
    valueFrom:
      secretKeyRef:
        name: {{ $values.database.existingSecret | quote }}
        key: {{ ternary $values.database.readUrlKey "" (eq (last .) "api") | default $values.database.urlKey | quote }}
  {{- else }}
    value: postgresql://kueue_history@{{ include "kueue-history.name" (list $root "postgres") }}:5432/kueue_history
  - name: PGPASSWORD
    valueFrom: {{- include "kueue-history.passwordRef" $root | nindent 6 }}
  {{- end }}
  {{- with $values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- with $values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/*
An init container and not a hook, because a hook runs either before the bundled Postgres exists or after the
Pods that need the schema. Migrations take a lock, so several at once are safe.
*/}}
{{- define "kueue-history.migration" -}}
initContainers:
  - name: migrate
    # The watcher seals the journal once it runs, so it need not wait for that.
    args: [migrate, --no-seal]
    {{- include "kueue-history.container" . | nindent 4 }}
{{- end }}

{{/* Liveness ignores Postgres: a restart would lose what the watcher holds for it. */}}
{{- define "kueue-history.serving" -}}
{{- $scheme := include "kueue-history.scheme" . | upper -}}
ports:
  - {name: http, containerPort: 8080}
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "kueue-history.volumes" -}}
volumes:
  - name: tmp
    emptyDir: {}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
