{{- if .Values.uninstallHook }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "helm.sh/hook-weight" "0" }}
{{ include "reroot.account" (dict "component" "uninstall" "namespace" .Release.Namespace "annotations" $hook) }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [reroot, zzzz-reroot]
    verbs: [get]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: reroot-uninstall
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "reroot.labels" "uninstall" | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    spec:
      serviceAccountName: reroot-uninstall
      restartPolicy: Never
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: {{ toJson .Values.webhook.tolerations }}
      {{- include "reroot.pod" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "reroot.container" . | nindent 10 }}
          args: [uninstall, --marks-only]
{{- end }}
