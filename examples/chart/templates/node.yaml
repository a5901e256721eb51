apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Chart.Name }}-node
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      app: {{ .Chart.Name }}-node
  template:
    metadata:
      labels:
        app: {{ .Chart.Name }}-node
    spec:
      containers:
        - name: driver
          image: example.com/disk-driver:{{ .Chart.Version }}
          args:
            - --endpoint=unix:///csi/csi.sock
          securityContext:
            privileged: true
          volumeMounts:
            - name: socket
              mountPath: /csi
            - name: pods
              mountPath: {{ .Values.node.kubeletDir }}/pods
              mountPropagation: Bidirectional
        - name: registrar
          image: example.com/csi-node-driver-registrar:{{ .Chart.Version }}
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path={{ .Values.node.kubeletDir }}/plugins/{{ .Values.driverName }}/csi.sock
          volumeMounts:
            - name: socket
              mountPath: /csi
            - name: registry
              mountPath: /registration
        {{- if .Values.metrics.enabled }}
        - name: metrics
          image: example.com/disk-metrics:{{ .Chart.Version }}
          volumeMounts:
            - name: pod-resources
              mountPath: /pod-resources
        {{- end }}
      volumes:
        - name: socket
          hostPath:
            path: {{ .Values.node.kubeletDir }}/plugins/{{ .Values.driverName }}
            type: DirectoryOrCreate
        - name: registry
          hostPath:
            path: {{ .Values.node.kubeletDir }}/plugins_registry
            type: Directory
        - name: pods
          hostPath:
            path: {{ .Values.node.kubeletDir }}/pods
            type: Directory
        {{- if .Values.metrics.enabled }}
        - name: pod-resources
          hostPath:
            path: /var/lib/kubelet/pod-resources
        {{- end }}
