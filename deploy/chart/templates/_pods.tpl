{{- /*
`reroot install` renders these templates without Helm, and knows only the
functions that deploy/funcs.go lists. Names are fixed: a cluster has one reroot.
*/ -}}

{{- define "reroot.labels" -}}
app.kubernetes.io/name: reroot
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "reroot.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "reroot.container" -}}
image: {{ required "the value `image` is required: `make image` builds one" .Values.image | toJson }}
imagePullPolicy: {{ toJson .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
