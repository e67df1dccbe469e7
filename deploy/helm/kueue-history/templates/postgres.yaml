{{- if not .Values.database.existingSecret }}
{{- $postgres := list . "postgres" }}
{{- $name := include "kueue-history.name" $postgres }}
{{- $values := .Values.postgres }}
{{- if not $values.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "kueue-history.metadata" $postgres | nindent 2 }}
  annotations:
    # The volume outlives the release, and is of no use without its password.
    helm.sh/resource-policy: keep
data:
  password: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" (randAlphaNum 32 | b64enc) | quote }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "kueue-history.metadata" $postgres | nindent 2 }}
spec:
  selector: {{- include "kueue-history.selector" $postgres | nindent 4 }}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "kueue-history.metadata" $postgres | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- include "kueue-history.selector" $postgres | nindent 6 }}
  template:
    metadata:
      # Without the version, so that an upgrade of kueue-history does not restart Postgres.
      labels: {{- include "kueue-history.selector" $postgres | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "kueue-history.pod" $postgres | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      containers:
        - name: postgres
          image: {{ $values.image | quote }}
          args:
            - postgres
            {{- range $setting, $value := $values.settings }}
            - {{ printf "--%s=%s" $setting (ternary $value (toJson $value) (kindIs "string" $value)) | quote }}
            {{- end }}
          env:
            - {name: PGDATA, value: /var/lib/postgresql/pgdata}
            - {name: POSTGRES_DB, value: kueue_history}
            - {name: POSTGRES_USER, value: kueue_history}
            - {name: POSTGRES_INITDB_ARGS, value: --encoding=UTF8 --locale=C}
            - name: POSTGRES_PASSWORD
              valueFrom: {{- include "kueue-history.passwordRef" . | nindent 16 }}
          ports:
            - {name: postgres, containerPort: 5432}
          # Over TCP, because the image's first start has a temporary server on the socket.
          # There is no liveness probe, which could kill Postgres in the middle of its recovery.
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=kueue_history]
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml $values.resources | nindent 12 }}
          {{- include "kueue-history.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $values.storage | quote }}
{{- if $values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "kueue-history.metadata" $postgres | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "kueue-history.selector" $postgres | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "kueue-history.releaseSelector" . | nindent 14 }}
      ports:
        - port: 5432
{{- end }}
{{- end }}
