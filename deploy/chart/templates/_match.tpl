{{- /*
CEL that picks the pods worth a call. An error in it refuses the pod, so it
takes no field for granted, and reads the strings of no pod without host access.
*/ -}}

{{- define "reroot.containers" -}}
(object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([]))
{{- end }}

{{- define "reroot.hasHostPath" -}}
object.spec.?volumes.orValue([]).exists(v, has(v.hostPath))
{{- end }}

{{- define "reroot.notExempt" -}}
object.metadata.?annotations[?'reroot/ignore'].orValue('').lowerAscii() != 'true' &&
!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() &&
object.spec.?os.?name.orValue('') != 'windows' &&
object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') != 'windows'
{{- end }}

{{- define "reroot.isCSI" -}}
{{- $images := (.Files.Get "files/known.yaml" | fromYaml).csiNodeImages }}
{{- range splitList "\n---" .Values.catalog }}
  {{- range (fromYaml .).addons }}
    {{- range .containers }}
      {{- if .csiNode }}{{ $images = append $images .image }}{{ end }}
    {{- end }}
  {{- end }}
{{- end -}}
{{ include "reroot.hasHostPath" . }} &&
{{ include "reroot.containers" . }}.exists(c,
{{- range $images }}
('/' + c.?image.orValue('').replace('@', ':') + ':').contains({{ printf "/%s:" . | toJson }}) ||
{{- end }}
(c.?command.orValue([]) + c.?args.orValue([]) + c.?env.orValue([]).map(e, e.?value.orValue('')))
.exists(s, s.contains('-kubelet-registration-path')) ||
{{- /* A driver that registers itself mounts the registry, and shares its mounts under pods or the whole root. */}}
c.?volumeMounts.orValue([]).exists(m, m.?mountPropagation.orValue('') == 'Bidirectional' &&
(object.spec.volumes.map(v, v.?hostPath.?path.orValue('')) + c.volumeMounts.map(other, '/' + other.?subPath.orValue('')))
.exists(h, h.contains('/plugins_registry') && (m.?mountPath.orValue('').matches('/(pods|kubelet)/*$') ||
h.startsWith((m.?mountPath.orValue('') + '/plugins_registry').replace('//', '/'))))))
{{- end }}

{{- /*
A hostPath is in a known directory, or shows a root by itself; or a string names
a root, in full or, given a mount of one of its parents, by its end.
*/ -}}
{{- define "reroot.hasKubeletPath" -}}
{{- $known := .Files.Get "files/known.yaml" | fromYaml }}
{{- $dirs := $known.roots }}
{{- range .Values.from }}{{ $dirs = append $dirs (clean .) }}{{ end }}
{{- $ends := list "/plugins_registry" }}
{{- range $dirs }}{{ $ends = append $ends (printf "/%s" (base .)) }}{{ end -}}
({{ include "reroot.hasHostPath" . }} || object.spec.?hostPID.orValue(false)) &&
[{{ concat $dirs $known.outsideRoots | toJson }}].exists(dirs,
[object.spec.?volumes.orValue([]).filter(v, has(v.hostPath)).map(v,
(v.hostPath.?path.orValue('').split('/').filter(s, s != '' && s != '.') + ['']).join('/')).map(h, '/' + h)].exists(hosts,
hosts.exists(h, h.contains('/plugins_registry/') || h.contains('/device-plugins/') || dirs.exists(d, h.startsWith(d + '/'))) ||
{{ include "reroot.containers" . }}.exists(c, (
c.?command.orValue([]) + c.?args.orValue([]) + [c.?workingDir.orValue('')] +
{{- range list "startupProbe" "livenessProbe" "readinessProbe" "lifecycle.?postStart" "lifecycle.?preStop" }}
c.?{{ . }}.?exec.?command.orValue([]) +
{{- end }}
c.?env.orValue([]).map(e, '/' + e.?value.orValue('')) +
c.?volumeMounts.orValue([]).map(m, '/' + m.?subPath.orValue(m.?subPathExpr.orValue('')))
).exists(s, {{ uniq $ends | toJson }}.exists(end, s.contains(end) && (end == '/plugins_registry' ||
dirs.exists(d, d.endsWith(end) && (s.contains(d) || hosts.exists(h, d.startsWith(h))))))))))
{{- end }}
