{{/* Short enough for the suffixes that follow it. */}}
{{- define "pixmill.name" -}}
{{- ternary .Release.Name (printf "%s-pixmill" .Release.Name) (contains "pixmill" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "pixmill.selector" -}}
app.kubernetes.io/name: pixmill
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pixmill.labels" -}}
{{ include "pixmill.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Empty on the CPU. */}}
{{- define "pixmill.gpuResource" -}}
{{- $usual := dict "nvidia" "nvidia.com/gpu" "amd" "amd.com/gpu" "intel" "gpu.intel.com/i915" -}}
{{- if ne .Values.gpu.vendor "none" }}{{ .Values.gpu.resource | default (get $usual .Values.gpu.vendor) }}{{ end -}}
{{- end }}

{{/* Empty for the namespace's default account. */}}
{{- define "pixmill.serviceAccount" -}}
{{- $account := .Values.serviceAccount | default dict -}}
{{- $account.name | default (empty $account.create | ternary "" (include "pixmill.name" .)) -}}
{{- end }}

{{- define "pixmill.image" -}}
{{- $tag := .Values.image.tag | default (printf "%s-%s" .Chart.AppVersion (eq .Values.gpu.vendor "none" | ternary "cpu" "gpu")) -}}
{{- .Values.image.repository }}{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ $tag }}{{ end -}}
{{- end }}

{{/* By flag, where the daemon listens, as YAML. */}}
{{- define "pixmill.listeners" -}}
{{- $listeners := dict "listen" "0.0.0.0:50051" "metrics-listen" "0.0.0.0:9464" }}
{{- if (.Values.http).enabled }}{{ $_ := set $listeners "http-listen" "0.0.0.0:8080" }}{{ end }}
{{- range $flag, $usual := $listeners }}
{{ $flag }}: {{ get ($.Values.flags | default dict) $flag | default $usual | quote }}
{{- end }}
{{- end }}

{{/* Takes (list . FLAG), and gives the first port of that flag that other hosts can reach. */}}
{{- define "pixmill.port" -}}
{{- $flag := last . }}
{{- $addresses := get (include "pixmill.listeners" (first .) | fromYaml) $flag }}
{{- $ports := list }}
{{- range splitList "," $addresses }}
{{- if and (regexMatch ":[1-9][0-9]*$" .) (not (regexMatch `^(unix(-abstract)?:|127\.|localhost:|\[::1\])` .)) }}
{{- $ports = append $ports (regexFind "[0-9]+$" .) }}
{{- end }}
{{- end }}
{{- first $ports | required (printf "flags.%s is %q, but Services and probes need an address such as 0.0.0.0:PORT" $flag $addresses) }}
{{- end }}

{{/* The daemon's arguments, as a list. */}}
{{- define "pixmill.args" -}}
{{- $own := dict "drain-seconds" .Values.drainSeconds "grace-seconds" .Values.graceSeconds }}
{{- if or .Values.pipelines.files .Values.pipelines.volume }}
{{- $_ := set $own "pipelines" "/etc/pixmill/pipelines" }}
{{- end }}
{{- if ne (toString .Values.pipelines.strict) "false" }}
{{- $_ := set $own "strict-pipelines" true }}
{{- end }}
{{- if .Values.secrets.tokens }}
{{- $_ := set $own "token-file" "/etc/pixmill/tokens/tokens" }}
{{- end }}
{{- if .Values.secrets.tls }}
{{- $_ := set $own "tls-cert" "/etc/pixmill/tls/tls.crt" }}
{{- $_ := set $own "tls-key" "/etc/pixmill/tls/tls.key" }}
{{- end }}
{{- if .Values.secrets.clientCa }}
{{- if not .Values.secrets.tls }}{{ fail "secrets.clientCa needs secrets.tls" }}{{ end }}
{{- $_ := set $own "tls-client-ca" "/etc/pixmill/client-ca/ca.crt" }}
{{- end }}
{{- range $name, $_ := .Values.flags }}
{{- if hasKey $own $name }}{{ fail (printf "flags.%s: the chart sets this flag from its other values" $name) }}{{ end }}
{{- end }}
{{- $defaults := set (include "pixmill.listeners" . | fromYaml) "device" (ternary "cpu" "gpu" (eq .Values.gpu.vendor "none")) }}
{{- range $name, $value := mergeOverwrite $defaults $own .Values.flags }}
{{- /* Helm reads numbers as floats, and would print a large one as 1e+09. */}}
- {{ printf "--%s=%v" $name (kindIs "float64" $value | ternary (int64 $value) $value) | quote }}
{{- end }}
{{- end }}
