apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "drover.account" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "drover.labels" . | nindent 4 }}
---
# Drover caches every type, impersonates its users and grants them roles, so nothing narrower would limit it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}:{{ include "drover.account" . }}
  labels: {{- include "drover.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - kind: ServiceAccount
    name: {{ include "drover.account" . }}
    namespace: {{ .Release.Namespace | quote }}
