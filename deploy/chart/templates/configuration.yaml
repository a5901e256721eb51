{{- define "reroot.webhook" -}}
# The replicas add the caBundle.
clientConfig:
  service: {name: reroot, namespace: {{ toJson .Release.Namespace }}, port: 443, path: /mutate}
admissionReviewVersions: [v1]
sideEffects: None
reinvocationPolicy: IfNeeded
timeoutSeconds: 5
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
namespaceSelector:
  matchExpressions:
    - {key: reroot/ignore, operator: NotIn, values: ["true"]}
matchConditions:
  - name: not-exempt
    expression: >-
      {{- include "reroot.notExempt" . | nindent 6 }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: reroot
  labels:
    {{- include "reroot.labels" "webhook" | nindent 4 }}
webhooks:
  # A CSI node plugin that is wrong for its node can lose data: it is refused while no replica answers.
  - name: csi.reroot.invalid
    failurePolicy: Fail
    {{- include "reroot.webhook" . | nindent 4 }}
      - name: csi-node-plugin
        expression: >-
          {{- include "reroot.isCSI" . | nindent 10 }}
  # Others are let in, since the replicas may be waiting for one of them: a network plugin, say.
  - name: other.reroot.invalid
    failurePolicy: Ignore
    {{- include "reroot.webhook" . | nindent 4 }}
      - name: no-csi-node-plugin
        expression: >-
          {{- printf "!(%s)" (include "reroot.isCSI" .) | nindent 10 }}
      - name: kubelet-path
        expression: >-
          {{- include "reroot.hasKubeletPath" . | nindent 10 }}
---
# Configurations are called in the order of their names, and a webhook that was passed over is not
# called in the second round. So this one catches the paths that webhooks after "reroot" add.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zzzz-reroot
  labels:
    {{- include "reroot.labels" "webhook" | nindent 4 }}
webhooks:
  # It refuses nothing while no replica answers, so deleting "reroot" is enough to let pods in.
  - name: last.reroot.invalid
    failurePolicy: Ignore
    {{- include "reroot.webhook" . | nindent 4 }}
      - name: kubelet-path
        expression: >-
          {{- printf "(%s) ||\n(%s)" (include "reroot.hasKubeletPath" .) (include "reroot.isCSI" .) | nindent 10 }}
