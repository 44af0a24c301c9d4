{{- $kept := (lookup "v1" "Secret" .Release.Namespace .Release.Name).data | default dict }}
apiVersion: v1
kind: Secret
metadata: {{- include "drover.metadata" . | nindent 2 }}
data:
  {{- if not .Values.bootstrap.secretName }}
  password: {{ .Values.bootstrap.password | toString | b64enc | default $kept.password | default (randAlphaNum 24 | b64enc) | quote }}
  {{- end }}
  {{- if eq (include "drover.tls" .) "own" }}
  # Processes that share this key are one CA.
  ca.key: {{ get $kept "ca.key" | default (genPrivateKey "ecdsa" | b64enc) | quote }}
  {{- end }}
  {{- with .Values.oidc.clientSecret }}
  client-secret: {{ . | toString | b64enc | quote }}
  {{- end }}
  {{- with .Values.oidc.ca }}
  oidc-ca.crt: {{ . | b64enc | quote }}
  {{- end }}
