{{- /* An account and its cluster-wide rules. It takes component, namespace, rules and annotations. */ -}}
{{- define "reroot.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ toJson .namespace }}
  {{- include "reroot.account.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "reroot.account.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reroot-{{ .component }}}
subjects:
  - {kind: ServiceAccount, name: reroot-{{ .component }}, namespace: {{ toJson .namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "reroot.account.metadata" . | nindent 2 }}
{{- end }}

{{- define "reroot.account.metadata" -}}
name: reroot-{{ .component }}
labels:
  {{- include "reroot.labels" .component | nindent 2 }}
{{- with .annotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- /* A policy that binds one account, up to its rules. It takes name, component and namespace. */ -}}
{{- define "reroot.policy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels:
    {{- include "reroot.labels" .component | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .name }}
  labels:
    {{- include "reroot.labels" .component | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: account
      expression: request.userInfo.username == 'system:serviceaccount:{{ .namespace }}:reroot-{{ .component }}'
{{- end }}

{{- /* CEL: the metadata is as it was, but for its finalizers, and the label and the annotation named. */ -}}
{{- define "reroot.sameMetadata" -}}
{{- range $field, $key := . }}
object.metadata.?{{ $field }}.orValue({}).all(k, k == '{{ $key }}' || oldObject.metadata.?{{ $field }}[?k] == optional.of(object.metadata.{{ $field }}[k])) &&
oldObject.metadata.?{{ $field }}.orValue({}).all(k, k == '{{ $key }}' || object.metadata.?{{ $field }}[?k].hasValue()) &&
{{- end }}
object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
{{- end }}
