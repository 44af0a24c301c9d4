# The management.cattle.io/v3 kinds in which Drover keeps its own state. Each becomes a
# CustomResourceDefinition in the local cluster. `columns` maps a printer column to its JSONPath, and
# `prefix` starts a generated name.
User:
  plural: users
  prefix: u-
  columns: {Username: .username}
Token:
  plural: tokens
  prefix: token-
  columns: {User: .userId, Expires: .expiresAt}
GlobalRole:
  plural: globalroles
  prefix: gr-
  columns: {Display Name: .displayName}
GlobalRoleBinding:
  plural: globalrolebindings
  prefix: grb-
  columns: {Role: .globalRoleName, User: .userName, Group: .groupPrincipalName}
RoleTemplate:
  plural: roletemplates
  prefix: rt-
  columns: {Display Name: .displayName, Context: .context}
Cluster:
  plural: clusters
  prefix: c-
  columns: {Display Name: .spec.displayName}
ClusterRoleTemplateBinding:
  plural: clusterroletemplatebindings
  prefix: crtb-
  namespaced: true
  columns: {Role: .roleTemplateName, User: .userName, Group: .groupPrincipalName}
Project:
  plural: projects
  prefix: p-
  namespaced: true
  columns: {Display Name: .spec.displayName}
ProjectRoleTemplateBinding:
  plural: projectroletemplatebindings
  prefix: prtb-
  namespaced: true
  columns: {Role: .roleTemplateName, User: .userName, Group: .groupPrincipalName}
Setting:
  plural: settings
  columns: {Value: .value}
Feature:
  plural: features
Preference:
  plural: preferences
  namespaced: true
