{{/* The top of a CronJob, down to the spec of its Pods. They need the database and nothing of the cluster. */}}
{{- define "kueue-history.cronJob" -}}
{{- $own := get (first .).Values (last .) -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  namespace: {{ (first .).Release.Namespace | quote }}
  # A CronJob's name has at most 52 characters.
  name: {{ include "kueue-history.fullname" (first .) | trunc 41 | trimSuffix "-" }}-{{ last . }}
  labels: {{- include "kueue-history.labels" . | nindent 4 }}
spec:
  schedule: {{ $own.schedule | quote }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: {{ ternary 31 1 (eq (last .) "checkpoint") }}
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        metadata:
          labels: {{- include "kueue-history.labels" . | nindent 12 }}
          {{- with $own.podAnnotations }}
          annotations: {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          {{- include "kueue-history.pod" . | nindent 10 }}
          restartPolicy: Never
          automountServiceAccountToken: false
{{- end }}

{{- if .Values.judge.enabled }}
{{- $judge := list . "judge" }}
{{ include "kueue-history.cronJob" $judge }}
          containers:
            - name: judge
              args: [judge, {{ print "--cluster=" .Values.cluster | quote }}]
              {{- include "kueue-history.container" $judge | nindent 14 }}
          {{- include "kueue-history.volumes" . | nindent 10 }}
{{- end }}

{{- with .Values.checkpoint.keySecret }}
{{- $checkpoint := list $ "checkpoint" }}
{{- $claim := $.Values.checkpoint.existingClaim }}
---
{{ include "kueue-history.cronJob" $checkpoint }}
          containers:
            - name: checkpoint
              args:
                - checkpoint
                - {{ print "--cluster=" $.Values.cluster | quote }}
                - --key=/etc/kueue-history/checkpoint/key.pem
                {{- if $claim }}
                - /var/lib/kueue-history/checkpoints.jsonl
                {{- end }}
              {{- include "kueue-history.container" $checkpoint | nindent 14 }}
                - {name: key, mountPath: /etc/kueue-history/checkpoint, readOnly: true}
                {{- if $claim }}
                - {name: checkpoints, mountPath: /var/lib/kueue-history}
                {{- end }}
          {{- include "kueue-history.volumes" $ | nindent 10 }}
            - name: key
              secret:
                secretName: {{ quote . }}
            {{- with $claim }}
            - name: checkpoints
              persistentVolumeClaim:
                claimName: {{ quote . }}
            {{- end }}
{{- end }}
