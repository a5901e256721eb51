apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: reroot-agent
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "reroot.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "reroot.labels" "agent" | nindent 6 }}
  updateStrategy:
    # A node keeps its layout while it has no agent, and a dead node must not stall an upgrade.
    rollingUpdate: {maxUnavailable: 100%}
  template:
    metadata:
      labels:
        {{- include "reroot.labels" "agent" | nindent 8 }}
    spec:
      serviceAccountName: reroot-agent
      # The kubelet's sockets are listed in the host's network namespace. It also
      # lets the agent start before the network plugin.
      hostNetwork: true
      dnsPolicy: Default
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      priorityClassName: {{ toJson .Values.agent.priorityClassName }}
      terminationGracePeriodSeconds: 5
      {{- include "reroot.pod" . | nindent 6 }}
      containers:
        - name: agent
          {{- include "reroot.container" . | nindent 10 }}
          args: [agent, --node=$(NODE)]
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- with .Values.agent.apiServerHost }}
            - name: KUBERNETES_SERVICE_HOST
              value: {{ toJson . }}
            - name: KUBERNETES_SERVICE_PORT
              value: "{{ $.Values.agent.apiServerPort }}"
            {{- end }}
          resources: {{ toJson .Values.agent.resources }}
