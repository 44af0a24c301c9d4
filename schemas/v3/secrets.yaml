# The secret family, under /v3/project/<id>. Each comes project-wide and, with a prefix, in one namespace.

secretMetadata:
  embed: {inProject: ""}
  fields:
    annotations: {type: "map[string]", at: metadata.annotations, as: secretAnnotations}
    description: {annotation: true}
    kind: {at: null, readOnly: true}

projectWide:
  fields:
    namespaceId: {type: "reference[namespace]", at: null, readOnly: true}

namespacedSecret:
  roots: [project]
  source: secret
  embed: {secretMetadata: ""}
  fields:
    kind: {at: type, default: Opaque, update: false}
    data: {type: "map[base64]", at: "", as: data}
    stringData: {type: "map[string]", writeOnly: true}
    immutable: boolean

namespacedCertificate:
  <<: &namespaced {roots: [project], base: namespacedSecret, source: secret, embed: {secretMetadata: ""}}
  only: &tls {type: [kubernetes.io/tls]}
  fields:
    certs: {at: "data[tls.crt]", as: base64, required: true}
    key: {type: password, at: "data[tls.key]", as: base64}
    cn: &derived {at: null, readOnly: true}
    issuer: *derived
    issuedAt: *derived
    expiresAt: *derived
    serialNumber: *derived
    certFingerprint: *derived
    subjectAlternativeNames: {type: "array[string]", at: null, readOnly: true}

namespacedDockerCredential:
  <<: *namespaced
  only: &docker {type: [kubernetes.io/dockerconfigjson]}
  fields:
    registries: {type: "map[registryCredential]", at: "data[.dockerconfigjson]", as: registries, required: true}

registryCredential:
  fields: {username: string, password: password, auth: password, email: string, description: string}

namespacedBasicAuth:
  <<: *namespaced
  only: &basic {type: [kubernetes.io/basic-auth]}
  under:
    data:
      username: {as: base64}
      password: {type: password, as: base64}

namespacedSshAuth:
  <<: *namespaced
  only: &ssh {type: [kubernetes.io/ssh-auth]}
  fields:
    privateKey: {type: password, at: "data[ssh-privatekey]", as: base64}

namespacedServiceAccountToken:
  <<: *namespaced
  only: &token {type: [kubernetes.io/service-account-token]}
  fields:
    accountName: {at: "metadata.annotations[kubernetes.io/service-account.name]", required: true, update: false}
    accountUid: {at: "metadata.annotations[kubernetes.io/service-account.uid]", readOnly: true}
    caCrt: {at: "data[ca.crt]", as: base64, readOnly: true}
    token: {type: password, at: data.token, as: base64, readOnly: true}

secret:
  <<: &wide {roots: [project], base: secret, source: management.cattle.io.projectsecret}
  embed: {namespacedSecret: "", projectWide: ""}

certificate:
  <<: *wide
  only: *tls
  embed: {namespacedCertificate: "", projectWide: ""}

dockerCredential:
  <<: *wide
  only: *docker
  embed: {namespacedDockerCredential: "", projectWide: ""}

basicAuth:
  <<: *wide
  only: *basic
  embed: {namespacedBasicAuth: "", projectWide: ""}

sshAuth:
  <<: *wide
  only: *ssh
  embed: {namespacedSshAuth: "", projectWide: ""}

serviceAccountToken:
  <<: *wide
  only: *token
  methods: [GET]
  embed: {namespacedServiceAccountToken: "", projectWide: ""}
