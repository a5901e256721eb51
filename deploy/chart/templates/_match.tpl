{{- /*
CEL that picks the pods worth a call: at least those that rules.Admit edits, as
deploy/match_test.go checks. An error in it can refuse the pod, so it takes no
field for granted, and reads the args and env of no pod without host access.
So can its cost: it reads no large pod closely, as deploy/cost_test.go checks.
`[VALUE].exists(name, ...)` gives a value a name.
*/ -}}

{{- define "reroot.containers" -}}
(object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([]))
{{- end }}

{{- define "reroot.seesHost" -}}
(object.spec.?volumes.orValue([]).exists(v, has(v.hostPath)) || object.spec.?hostPID.orValue(false))
{{- end }}

{{- /* The command lines of the container c, as one list. */ -}}
{{- define "reroot.commands" -}}
(c.?command.orValue([]) + c.?args.orValue([])
{{- range list "startupProbe" "livenessProbe" "readinessProbe" "lifecycle.?postStart" "lifecycle.?preStop" }} +
c.?{{ . }}.?exec.?command.orValue([])
{{- end }})
{{- end }}

{{- /* Whether the pod has too many containers, items or characters. Each test bounds the cost of the next. */ -}}
{{- define "reroot.isLarge" -}}
[{{ include "reroot.containers" . }}].exists(containers, size(containers) > 100 ||
size(object.spec.?volumes.orValue([])) +
containers.map(c, size({{ include "reroot.commands" . }}) + size(c.?env.orValue([])) + size(c.?volumeMounts.orValue([]))).sum() > 500 ||
object.spec.?volumes.orValue([]).map(v, size(v.?hostPath.?path.orValue(''))).sum() +
containers.map(c, size(c.?image.orValue('')) + size(c.?workingDir.orValue('')) +
{{ include "reroot.commands" . }}.map(s, size(s)).sum() +
c.?env.orValue([]).map(e, size(e.?value.orValue(''))).sum() +
c.?volumeMounts.orValue([]).map(m, size(m.?mountPath.orValue('')) + size(m.?subPath.orValue(m.?subPathExpr.orValue('')))).sum()).sum() > 25000)
{{- end }}

{{- /* The clean form of a path, with a slash at its end. */ -}}
{{- define "reroot.clean" -}}
('/' + (({{ . }}).split('/').filter(s, s != '' && s != '.') + ['']).join('/'))
{{- end }}

{{- /* Whether the container c runs one of these images. */ -}}
{{- define "reroot.runs" -}}
{{ toJson . }}.exists(image, ['/' + c.?image.orValue('').replace('@', ':') + ':'].exists(ref, ref.contains(image + ':') &&
(ref.contains('/' + image + ':') || ref.contains('/hardened-' + image + ':') || ref.contains('/mirrored-') && ref.contains('-' + image + ':'))))
{{- end }}

{{- define "reroot.notExempt" -}}
object.metadata.?annotations[?'reroot/ignore'].orValue('').lowerAscii() != 'true' &&
!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() &&
object.spec.?os.?name.orValue('') != 'windows' &&
object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') != 'windows'
{{- end }}

{{- /* Whether the host's h is a registry, and the pod shares its mounts under pods or the whole root. */ -}}
{{- define "reroot.registersItself" -}}
{{- $ends := list "/pods/" }}
{{- range (.Files.Get "files/known.yaml" | fromYaml).roots }}{{ $ends = append $ends (printf "/%s/" (base .)) }}{{ end }}
{{- range .Values.from }}{{ $ends = append $ends (printf "/%s/" (base .)) }}{{ end -}}
h.contains('/plugins_registry') && {{ include "reroot.containers" . }}.exists(sharer,
sharer.?volumeMounts.orValue([]).exists(m, m.?mountPropagation.orValue('') == 'Bidirectional' &&
[{{ include "reroot.clean" "m.?mountPath.orValue('')" }}].exists(at, {{ uniq $ends | toJson }}.exists(end, at.endsWith(end)) ||
{{ include "reroot.clean" "h" }}.startsWith(at + 'plugins_registry/'))))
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
{{ include "reroot.seesHost" . }} && ({{ include "reroot.isLarge" . }} ?
object.spec.?volumes.orValue([]).exists(v, v.?hostPath.?path.orValue('').contains('/plugins_registry')) :
object.spec.?volumes.orValue([]).map(v, v.?hostPath.?path.orValue('')).exists(h, {{ include "reroot.registersItself" . }}) ||
{{ include "reroot.containers" . }}.exists(c,
{{- with $images }}
{{ include "reroot.runs" . }} ||
{{- end }}
(c.?command.orValue([]) + c.?args.orValue([]) + c.?env.orValue([]).map(e, e.?value.orValue('')))
.exists(s, s.contains('-kubelet-registration-path')) ||
{{- /* The registry may also be a subPath, written out or in a variable. */}}
[c.?env.orValue([]).filter(e, e.?value.orValue('').contains('plugins_registry'))].exists(variables,
c.?volumeMounts.orValue([]).exists(r, [r.?subPath.orValue(r.?subPathExpr.orValue(''))].exists(written,
([written] + variables.map(e, written.replace('$(' + e.?name.orValue('') + ')', e.value))).exists(sub, sub.contains('plugins_registry') &&
object.spec.?volumes.orValue([]).filter(v, v.?name == r.?name).map(v, v.?hostPath.?path.orValue('') + '/' + sub)
.exists(h, {{ include "reroot.registersItself" . }})))))))
{{- end }}

{{- /*
A hostPath is in a known directory, or shows a root by itself; or an image has a
setting that defaults to a kubelet path; or args and env name a known directory:
in full or, given a mount of one of its parents or a variable, by its end.
A large pod is left for the webhook to judge.
*/ -}}
{{- define "reroot.hasKubeletPath" -}}
{{- $known := .Files.Get "files/known.yaml" | fromYaml }}
{{- $images := $known.settingImages }}
{{- range splitList "\n---" .Values.catalog }}
  {{- range (fromYaml .).addons }}
    {{- range .containers }}
      {{- if and .settings (not .operator) }}{{ $images = append $images .image }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $dirs := concat $known.roots $known.outsideRoots }}
{{- range .Values.from }}{{ $dirs = append $dirs (clean .) }}{{ end }}
{{- $ends := list "/plugins_registry" }}
{{- range $dirs }}{{ $ends = append $ends (printf "/%s" (base .)) }}{{ end -}}
{{ include "reroot.seesHost" . }} && ({{ include "reroot.isLarge" . }} ||
[{{ toJson $dirs }}].exists(dirs,
[object.spec.?volumes.orValue([]).filter(v, has(v.hostPath)).map(v, {{ include "reroot.clean" "v.hostPath.?path.orValue('')" }})].exists(hosts,
hosts.exists(h, h.contains('/plugins_registry/') || h.contains('/device-plugins/') || dirs.exists(d, h.startsWith(d + '/'))) ||
[dirs.filter(d, hosts.exists(h, d.startsWith(h)))].exists(beneath,
{{ include "reroot.containers" . }}.exists(c,
{{ include "reroot.runs" $images }} || [
{{ include "reroot.commands" . }} + [c.?workingDir.orValue('')] +
c.?env.orValue([]).map(e, '/' + e.?value.orValue('')) +
c.?volumeMounts.orValue([]).map(m, '/' + m.?subPath.orValue(m.?subPathExpr.orValue('')))
].exists(words, [words.exists(s, s.contains('$('))].exists(variable,
words.exists(s, {{ uniq $ends | toJson }}.exists(end, s.contains(end) && (end == '/plugins_registry' || variable ||
beneath.exists(d, d.endsWith(end)) || [s.replace('//', '/')].exists(tidy, dirs.exists(d, d.endsWith(end) && tidy.contains(d)))))))))))))
{{- end }}
