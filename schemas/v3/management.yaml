# The types at /v3 itself. All but principal and preference are management.cattle.io resources.

# An object whose real name is generated, so that `name` is its displayName.
titled:
  embed: {metadata: "", stateful: ""}
  fields:
    name: {at: displayName}
    description: string

policyRule:
  fields:
    verbs: array[string]
    apiGroups: array[string]
    resources: array[string]
    resourceNames: array[string]
    nonResourceURLs: array[string]

user:
  roots: [management]
  source: management.cattle.io.user
  embed: {titled: ""}
  fields:
    username: {required: true, update: false}
    password: {type: password, at: null, update: false}
    enabled: {type: boolean, default: true}
    mustChangePassword: {type: boolean, default: false}
    serviceUser: {type: boolean, default: false, update: false}
    principalIds: {type: "array[reference[principal]]", readOnly: true}
    me: {type: boolean, at: null, readOnly: true}

changePasswordInput:
  fields:
    currentPassword: {type: password, required: true}
    newPassword: {type: password, required: true}

setPasswordInput:
  fields:
    newPassword: {type: password, required: true}

principal:
  roots: [management]
  methods: [GET]
  fields:
    name: {readOnly: true}
    loginName: {readOnly: true}
    principalType: {readOnly: true, options: [user, group]}
    provider: {readOnly: true}
    me: {type: boolean, readOnly: true}
    memberOf: {type: boolean, readOnly: true}

searchPrincipalsInput:
  fields:
    name: {required: true, maxLength: 253}
    principalType: {options: [user, group]}

token:
  roots: [management]
  source: management.cattle.io.token
  embed: {metadata: ""}
  fields:
    name: {at: metadata.name, readOnly: true}
    description: {default: ""}
    ttl: {type: int, min: 0, update: false}
    clusterId: {type: "reference[cluster]", at: clusterName, update: false}
    userId: {type: "reference[user]", update: false}
    enabled: {type: boolean, default: true, create: false}
    authProvider: {readOnly: true}
    expiresAt: {readOnly: true}
    lastUsedAt: {type: date, readOnly: true}
    isDerived: {type: boolean, readOnly: true}
    userPrincipal: {at: null, readOnly: true}
    expired: {type: boolean, at: null, readOnly: true}
    current: {type: boolean, at: null, readOnly: true}
    token: {at: null, readOnly: true, writeOnly: true}

preference:
  roots: [management]
  fields:
    name: {required: true, update: false, maxLength: 253}
    value: string

setting:
  roots: [management]
  source: management.cattle.io.setting
  embed: {named: ""}
  fields:
    value: {default: ""}
    default: {readOnly: true, default: ""}
    customized: {type: boolean, readOnly: true}
    source: {readOnly: true, options: [default, db, env]}

feature:
  roots: [management]
  source: management.cattle.io.feature
  methods: [GET]
  embed: {named: ""}
  fields:
    value: {type: boolean, at: spec.value}
    status: {type: json}

globalRole:
  roots: [management]
  source: management.cattle.io.globalrole
  embed: {titled: ""}
  fields:
    name: {at: displayName, required: true}
    rules: array[policyRule]
    newUserDefault: {type: boolean, default: false}
    builtin: {type: boolean, readOnly: true, default: false}
    inheritedClusterRoles: array[string]
    namespacedRules: map[array[policyRule]]

roleTemplate:
  roots: [management]
  source: management.cattle.io.roletemplate
  embed: {titled: ""}
  fields:
    name: {at: displayName, required: true}
    context: {options: [cluster, project], update: false}
    rules: array[policyRule]
    roleTemplateIds: {type: "array[reference[roleTemplate]]", at: roleTemplateNames}
    builtin: {type: boolean, readOnly: true, default: false}
    external: {type: boolean, default: false}
    hidden: {type: boolean, default: false}
    locked: {type: boolean, default: false}
    clusterCreatorDefault: {type: boolean, default: false}
    projectCreatorDefault: {type: boolean, default: false}

binding:
  embed: {metadata: ""}
  fields:
    name: {type: hostname, at: metadata.name, update: false}
    userId: {type: "reference[user]", at: userName, update: false}
    userPrincipalId: {type: "reference[principal]", at: userPrincipalName, update: false}
    groupPrincipalId: {type: "reference[principal]", at: groupPrincipalName, update: false}

globalRoleBinding:
  roots: [management]
  source: management.cattle.io.globalrolebinding
  embed: {binding: ""}
  fields:
    globalRoleId: {type: "reference[globalRole]", at: globalRoleName, required: true, update: false}

clusterRoleTemplateBinding:
  roots: [management]
  source: management.cattle.io.clusterroletemplatebinding
  embed: {binding: ""}
  fields:
    clusterId: {type: "reference[cluster]", at: clusterName, required: true, update: false}
    roleTemplateId: {type: "reference[roleTemplate]", at: roleTemplateName, required: true, update: false}

projectRoleTemplateBinding:
  roots: [management]
  source: management.cattle.io.projectroletemplatebinding
  embed: {binding: ""}
  fields:
    projectId: {type: "reference[project]", at: projectName, required: true, update: false}
    roleTemplateId: {type: "reference[roleTemplate]", at: roleTemplateName, required: true, update: false}

project:
  roots: [management]
  source: management.cattle.io.project
  embed: {metadata: "", stateful: ""}
  fields:
    backingNamespace: {at: status.backingNamespace}
  under:
    spec:
      name: {at: displayName, required: true}
      description: string
      clusterId: {type: "reference[cluster]", at: clusterName, required: true, update: false}
      resourceQuota: projectResourceQuota
      namespaceDefaultResourceQuota: namespaceResourceQuota
      containerDefaultResourceLimit: containerResourceLimit

projectResourceQuota:
  fields:
    limit: resourceQuotaLimit
    usedLimit: {type: resourceQuotaLimit, readOnly: true}

cluster:
  roots: [management]
  source: management.cattle.io.cluster
  embed: {metadata: "", stateful: ""}
  fields:
    kubeconfig: {type: password, at: null}
  under:
    spec:
      name: {at: displayName, required: true}
      description: string
      internal: {type: boolean, readOnly: true}
    status:
      driver: string
      provider: string
      version: versionInfo
      nodeCount: int
      capacity: map[string]
      allocatable: map[string]
      requested: map[string]
      conditions: array[condition]

versionInfo:
  fields: {major: string, minor: string, gitVersion: string, gitCommit: string, buildDate: string, platform: string}

generateKubeConfigOutput:
  fields: {config: string}
