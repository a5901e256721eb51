{{- /* RBAC cannot say "its own Node" or "only this field": policies.yaml narrows each right to write. */ -}}
{{ include "reroot.account" (dict "component" "agent" "namespace" .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
---
{{ include "reroot.account" (dict "component" "webhook" "namespace" .Release.Namespace) }}
rules:
  # Layouts; and a label change that wakes the DaemonSet controller after an outage.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # Finding unfixed pods; releasing or replacing those that it gated.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  # Its own caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [reroot, zzzz-reroot]
    verbs: [get, list, watch, patch]
