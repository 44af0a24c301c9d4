# The management.cattle.io/v3 kinds in which Drover keeps its own state. Each becomes a
# CustomResourceDefinition in the local cluster. `columns` maps a printer column to its JSONPath.
User:
  plural: users
  columns: {Username: .username}
Token:
  plural: tokens
  columns: {User: .userId, Expires: .expiresAt}
GlobalRoleBinding:
  plural: globalrolebindings
  columns: {Role: .globalRoleName, User: .userName}
Cluster:
  plural: clusters
  columns: {Display Name: .spec.displayName}
Preference:
  plural: preferences
  namespaced: true
