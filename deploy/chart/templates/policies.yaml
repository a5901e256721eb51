{{ include "reroot.policy" (dict "name" "reroot-agent" "component" "agent" "namespace" .Release.Namespace) }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  validations:
    - message: a reroot agent may write only the Node that it runs on
      reason: Forbidden
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
    - message: a reroot agent may change only the annotation reroot/layout and the label reroot/layout-hash
      reason: Forbidden
      expression: >-
        object.spec == oldObject.spec && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        {{- include "reroot.sameMetadata" (dict "labels" "reroot/layout-hash" "annotations" "reroot/layout") | nindent 8 }}
---
{{ include "reroot.policy" (dict "name" "reroot-webhook-nodes" "component" "webhook" "namespace" .Release.Namespace) }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  validations:
    - message: the reroot webhook may change only the label reroot/wake of a Node
      reason: Forbidden
      expression: >-
        object.spec == oldObject.spec && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        {{- include "reroot.sameMetadata" (dict "labels" "reroot/wake" "annotations" "") | nindent 8 }}
---
{{ include "reroot.policy" (dict "name" "reroot-webhook-pods" "component" "webhook" "namespace" .Release.Namespace) }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE, DELETE]}
  validations:
    - message: the reroot webhook may change or delete only a pod that waits behind its gate
      reason: Forbidden
      expression: oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name == 'reroot/root-unknown')
    - message: the reroot webhook may only lift its gate, or take a Job's finalizer off a pod that keeps the gate
      reason: Forbidden
      expression: >-
        request.operation == 'DELETE' ||
        (object.spec.?schedulingGates.orValue([]) == oldObject.spec.schedulingGates.filter(g, g.name != 'reroot/root-unknown') &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers ||
        object.spec.?schedulingGates == oldObject.spec.?schedulingGates &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]).filter(f, f != 'batch.kubernetes.io/job-tracking')) &&
        {{- range list "containers" "initContainers" "nodeSelector" "affinity" "tolerations" "activeDeadlineSeconds" "terminationGracePeriodSeconds" }}
        object.spec.?{{ . }} == oldObject.spec.?{{ . }} &&
        {{- end }}
        {{- include "reroot.sameMetadata" (dict "labels" "" "annotations" "") | nindent 8 }}
---
{{ include "reroot.policy" (dict "name" "reroot-webhook-configuration" "component" "webhook" "namespace" .Release.Namespace) }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], operations: [UPDATE]}
  validations:
    - message: the reroot webhook may change only the caBundle of its configuration
      reason: Forbidden
      expression: >-
        object.webhooks.size() == oldObject.webhooks.size() &&
        object.webhooks.all(new, oldObject.webhooks.exists(old,
        {{- range list "clientConfig.?service" "?rules" "?namespaceSelector" "?objectSelector" "?matchConditions" "?matchPolicy" "?failurePolicy" "?timeoutSeconds" "?reinvocationPolicy" "?sideEffects" "?admissionReviewVersions" }}
        new.{{ . }} == old.{{ . }} &&
        {{- end }}
        new.name == old.name))
