{{- define "drover.selector" -}}
app.kubernetes.io/name: drover
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "drover.labels" -}}
{{ include "drover.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "drover.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "drover.labels" . | nindent 2 }}
{{- end }}

{{/* Not plain "drover": that is the account which `drover cluster add --service-account` makes. */}}
{{- define "drover.account" -}}
{{ .Release.Name }}-server
{{- end }}

{{/* Where the pods' certificate comes from: "secret", "none" or "own". */}}
{{- define "drover.tls" -}}
{{ if .Values.tls.secretName }}secret{{ else if .Values.ingress.enabled }}none{{ else }}own{{ end }}
{{- end }}

{{- define "drover.scheme" -}}
{{ eq (include "drover.tls" .) "none" | ternary "http" "https" }}
{{- end }}

{{- define "drover.url" -}}
{{ .Values.publicUrl | default (.Values.ingress.enabled | ternary (print "https://" .Values.ingress.host) "") }}
{{- end }}
