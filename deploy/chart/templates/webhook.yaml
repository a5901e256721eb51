{{- $port := .Values.webhook.port }}
{{- $metricsPort := .Values.webhook.metricsPort }}
{{- if .Values.webhook.hostNetwork }}
  {{- $port = .Values.webhook.hostPort }}
  {{- $metricsPort = .Values.webhook.hostMetricsPort }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: reroot
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "reroot.labels" "webhook" | nindent 4 }}
spec:
  selector:
    {{- include "reroot.labels" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 8080, targetPort: metrics}
---
{{- with .Values.catalog }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: reroot-catalog
  namespace: {{ toJson $.Release.Namespace }}
  labels:
    {{- include "reroot.labels" "webhook" | nindent 4 }}
data:
  catalog.yaml: {{ toJson . }}
---
{{- end }}
{{- if .Values.webhook.disruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reroot-webhook
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "reroot.labels" "webhook" | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "reroot.labels" "webhook" | nindent 6 }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reroot-webhook
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "reroot.labels" "webhook" | nindent 4 }}
spec:
  replicas: {{ toJson .Values.webhook.replicas }}
  revisionHistoryLimit: 2
  strategy:
    {{- if .Values.webhook.hostNetwork }}
    # A node has ports for one replica, and there may be no node to spare.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 1}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "reroot.labels" "webhook" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "reroot.labels" "webhook" | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "{{ $metricsPort }}"
        {{- with .Values.catalog }}
        reroot/catalog-sha256: "{{ sha256sum . }}"
        {{- end }}
    spec:
      serviceAccountName: reroot-webhook
      {{- if .Values.webhook.hostNetwork }}
      hostNetwork: true
      dnsPolicy: Default
      {{- end }}
      nodeSelector:
        kubernetes.io/os: linux
        {{- range $key, $value := .Values.webhook.nodeSelector }}
        {{ toJson $key }}: {{ toJson $value }}
        {{- end }}
      tolerations: {{ toJson .Values.webhook.tolerations }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "reroot.labels" "webhook" | nindent 20 }}
      priorityClassName: {{ toJson .Values.webhook.priorityClassName }}
      {{- include "reroot.pod" . | nindent 6 }}
      containers:
        - name: webhook
          {{- include "reroot.container" . | nindent 10 }}
          args:
            - webhook
            - --namespace=$(NAMESPACE)
            - --pod=$(POD)
            - --listen=:{{ $port }}
            - --metrics-listen=:{{ $metricsPort }}
            - {{ printf "--gate-timeout=%v" .Values.webhook.gateTimeout | toJson }}
            - {{ printf "--certificate-lifetime=%v" .Values.webhook.certificateLifetime | toJson }}
            {{- range .Values.from }}
            - {{ printf "--from=%s" . | replace "$" "$$" | toJson }}
            {{- end }}
            {{- if .Values.catalog }}
            - --catalog=/etc/reroot/catalog.yaml
            {{- end }}
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: https, containerPort: {{ toJson $port }}}
            - {name: metrics, containerPort: {{ toJson $metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.webhook.resources }}
          {{- if .Values.catalog }}
          volumeMounts:
            - {name: catalog, mountPath: /etc/reroot, readOnly: true}
      volumes:
        - name: catalog
          configMap: {name: reroot-catalog}
          {{- end }}
