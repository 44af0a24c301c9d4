# The built-in roles. A rule is "verbs | API group | resources"; "read" stands for get, list and watch,
# "write" for those and create, update, patch and delete, and "mgmt" for management.cattle.io.
#
# Drover itself enforces the rules on management.cattle.io. All others become Kubernetes RBAC.
GlobalRole:
  admin:
    displayName: Administrator
    rules: ["* | * | *"]
  user-base:
    displayName: User Base
    rules: ["read | mgmt | settings features"]
  user:
    displayName: Standard User
    newUserDefault: true
    rules: ["read | mgmt | settings features principals roletemplates"]
  clusters-create:
    displayName: Register Clusters
    rules: ["create | mgmt | clusters", "read | mgmt | principals roletemplates"]
  users-manage:
    displayName: Manage Users
    rules:
      - write | mgmt | users globalrolebindings
      - read | mgmt | globalroles settings features principals roletemplates
  roles-manage:
    displayName: Manage Roles
    rules: ["write | mgmt | roletemplates globalroles"]
  settings-manage:
    displayName: Manage Settings
    rules: ["write | mgmt | settings"]
  features-manage:
    displayName: Manage Features
    rules: ["write | mgmt | features"]
  authn-manage:
    displayName: Manage Authentication
    rules: ["read | mgmt | principals"]

RoleTemplate:
  # Kubernetes' own ClusterRoles, for other templates to build on.
  admin: {displayName: Kubernetes admin, context: project, external: true, hidden: true}
  edit: {displayName: Kubernetes edit, context: project, external: true, hidden: true}
  view: {displayName: Kubernetes view, context: project, external: true, hidden: true}

  cluster-owner:
    displayName: Cluster Owner
    context: cluster
    clusterCreatorDefault: true
    rules: ["* | * | *", {verbs: ["*"], nonResourceURLs: ["*"]}]
  cluster-member:
    displayName: Cluster Member
    context: cluster
    roleTemplateNames: [projects-create, nodes-view, clusterroletemplatebindings-view]
    rules: ["read | | persistentvolumes", "read | storage.k8s.io | storageclasses"]
  projects-create:
    displayName: Create Projects
    context: cluster
    rules: ["create | mgmt | projects"]
  projects-view:
    displayName: View All Projects
    context: cluster
    roleTemplateNames: [view]
    rules: ["read | mgmt | projects projectroletemplatebindings"]
  nodes-manage:
    displayName: Manage Nodes
    context: cluster
    rules: ["write | | nodes"]
  nodes-view:
    displayName: View Nodes
    context: cluster
    rules: ["read | | nodes"]
  storage-manage:
    displayName: Manage Storage
    context: cluster
    rules: ["write | | persistentvolumes persistentvolumeclaims", "write | storage.k8s.io | storageclasses"]
  clusterroletemplatebindings-manage:
    displayName: Manage Cluster Members
    context: cluster
    rules: ["write | mgmt | clusterroletemplatebindings"]
  clusterroletemplatebindings-view:
    displayName: View Cluster Members
    context: cluster
    rules: ["read | mgmt | clusterroletemplatebindings"]

  project-owner:
    displayName: Project Owner
    context: project
    projectCreatorDefault: true
    roleTemplateNames: [admin, project-member, projectroletemplatebindings-manage]
    rules: ["update patch delete manage-quotas | mgmt | projects", "read | | nodes"]
  project-member:
    displayName: Project Member
    context: project
    roleTemplateNames: [edit, read-only, create-ns, secrets-manage]
  read-only:
    displayName: Read-only
    context: project
    roleTemplateNames: [view, projectroletemplatebindings-view]
    rules: ["read | | persistentvolumes", "read | storage.k8s.io | storageclasses"]
  create-ns:
    displayName: Create Namespaces
    context: project
    rules: ["create get update patch delete | | namespaces", "manage-namespaces | mgmt | projects"]
  workloads-manage:
    displayName: Manage Workloads
    context: project
    roleTemplateNames: [workloads-view]
    rules:
      - write | | pods replicationcontrollers
      - get create | | pods/attach pods/exec pods/portforward
      - write | apps | daemonsets deployments replicasets statefulsets
      - get update patch | apps | deployments/scale replicasets/scale statefulsets/scale
      - write | autoscaling | horizontalpodautoscalers
      - write | batch | cronjobs jobs
  workloads-view:
    displayName: View Workloads
    context: project
    rules:
      - read | | pods pods/log replicationcontrollers events
      - read | apps | daemonsets deployments replicasets statefulsets
      - read | autoscaling | horizontalpodautoscalers
      - read | batch | cronjobs jobs
  ingress-manage:
    displayName: Manage Ingress
    context: project
    rules: ["write | networking.k8s.io | ingresses"]
  ingress-view:
    displayName: View Ingress
    context: project
    rules: ["read | networking.k8s.io | ingresses"]
  services-manage:
    displayName: Manage Services
    context: project
    rules: ["write | | services", "read | | endpoints"]
  services-view:
    displayName: View Services
    context: project
    rules: ["read | | services endpoints"]
  secrets-manage:
    displayName: Manage Secrets
    context: project
    rules: ["write | | secrets", "write | mgmt | projectsecrets"]
  secrets-view:
    displayName: View Secrets
    context: project
    rules: ["read | | secrets", "read | mgmt | projectsecrets"]
  configmaps-manage:
    displayName: Manage Config Maps
    context: project
    rules: ["write | | configmaps"]
  configmaps-view:
    displayName: View Config Maps
    context: project
    rules: ["read | | configmaps"]
  persistentvolumeclaims-manage:
    displayName: Manage Volumes
    context: project
    roleTemplateNames: [persistentvolumeclaims-view]
    rules: ["write | | persistentvolumeclaims"]
  persistentvolumeclaims-view:
    displayName: View Volumes
    context: project
    rules: ["read | | persistentvolumeclaims persistentvolumes", "read | storage.k8s.io | storageclasses"]
  serviceaccounts-manage:
    displayName: Manage Service Accounts
    context: project
    rules: ["write | | serviceaccounts"]
  serviceaccounts-view:
    displayName: View Service Accounts
    context: project
    rules: ["read | | serviceaccounts"]
  projectroletemplatebindings-manage:
    displayName: Manage Project Members
    context: project
    rules: ["write | mgmt | projectroletemplatebindings"]
  projectroletemplatebindings-view:
    displayName: View Project Members
    context: project
    rules: ["read | mgmt | projectroletemplatebindings"]
