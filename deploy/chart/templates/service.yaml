{{- $scheme := include "drover.scheme" . }}
apiVersion: v1
kind: Service
metadata: {{- include "drover.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "drover.selector" . | nindent 4 }}
  ports:
    - name: {{ $scheme }}
      appProtocol: {{ $scheme }}
      port: {{ eq $scheme "https" | ternary 443 80 }}
      targetPort: api
