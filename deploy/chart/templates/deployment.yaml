{{- $tls := include "drover.tls" . }}
{{- $scheme := include "drover.scheme" . }}
{{- $oidc := .Values.oidc }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "drover.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "drover.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "drover.labels" . | nindent 8 }}
      annotations:
        # A changed client secret or CA replaces the pods.
        checksum/oidc: {{ toJson $oidc | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "drover.account" . }}
      # Otherwise a Service named drover-<flag> could set DROVER_<FLAG>.
      enableServiceLinks: false
      # 5 s for the Service to stop sending requests, 10 s to drain, and some to spare.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "drover.selector" . | nindent 14 }}
      containers:
        - name: drover
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=0.0.0.0:9443
            - --data-dir=/var/lib/drover
            {{- if eq $tls "secret" }}
            - --tls-cert=/etc/drover/tls/tls.crt
            - --tls-key=/etc/drover/tls/tls.key
            {{- else if eq $tls "none" }}
            - --no-tls
            {{- end }}
            {{- with include "drover.url" . }}
            - {{ print "--public-url=" . | quote }}
            {{- end }}
            {{- range .Values.trustedProxies }}
            - {{ print "--trusted-proxy=" . | quote }}
            {{- end }}
            {{- if $oidc.issuer }}
            {{- $flags := dict "issuer" $oidc.issuer "groups-claim" $oidc.groupsClaim "admin-group" $oidc.adminGroup }}
            {{- $_ := set $flags "client-id" (required "oidc.issuer needs oidc.clientId" $oidc.clientId) }}
            {{- $_ := set $flags "scopes" (join " " $oidc.scopes) }}
            {{- $_ := set $flags "ca" (and $oidc.ca "/etc/drover/oidc-ca.crt") }}
            {{- range $flag, $value := $flags }}
            {{- if $value }}
            - {{ print "--oidc-" $flag "=" $value | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            # Here and not in `args`, so that `kubectl exec ... drover reset-admin` has it too.
            - {name: DROVER_IN_CLUSTER, value: "true"}
            - name: DROVER_BOOTSTRAP_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.bootstrap.secretName | default .Release.Name | quote }}
                  key: password
            {{- if and $oidc.issuer (or $oidc.secretName $oidc.clientSecret) }}
            - name: DROVER_OIDC_CLIENT_SECRET
              valueFrom:
                secretKeyRef:
                  name: {{ $oidc.secretName | default .Release.Name | quote }}
                  key: client-secret
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: api, containerPort: 9443}
          # The port opens once Drover has loaded what it needs to judge a request.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ upper $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ upper $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ upper $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/drover}
            - {name: tmp, mountPath: /tmp}
            {{- if eq $tls "secret" }}
            - {name: tls, mountPath: /etc/drover/tls, readOnly: true}
            {{- else if eq $tls "own" }}
            - {name: own, mountPath: /var/lib/drover/ca.key, subPath: ca.key, readOnly: true}
            {{- end }}
            {{- if $oidc.ca }}
            - {name: own, mountPath: /etc/drover/oidc-ca.crt, subPath: oidc-ca.crt, readOnly: true}
            {{- end }}
      volumes:
        - {name: data, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: own, secret: {secretName: {{ .Release.Name | quote }}, defaultMode: 0440}}
        {{- if eq $tls "secret" }}
        - {name: tls, secret: {secretName: {{ .Values.tls.secretName | quote }}, defaultMode: 0440}}
        {{- end }}
