# The spec of the ValidatingAdmissionPolicy that keeps the raw Kubernetes API from being a way round
# projects. Each check asks the cluster's authorizer for a verb on a project, so cluster admins always pass.
# Drover adds the variable `reserved`: whether the namespace is one of its own.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [namespaces, namespaces/status, namespaces/finalize]
variables:
  - name: notes
    expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
  - name: oldNotes
    expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
  - name: labels
    expression: "has(object.metadata.labels) ? object.metadata.labels : {}"
  - name: oldLabels
    expression: "oldObject != null && has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"
  - name: project
    expression: "string(variables.notes[?'field.cattle.io/projectId'].orValue(''))"
  - name: oldProject
    expression: "string(variables.oldNotes[?'field.cattle.io/projectId'].orValue(''))"
  - name: name
    expression: "variables.project.substring(variables.project.indexOf(':') + 1)"
  - name: oldName
    expression: "variables.oldProject.substring(variables.oldProject.indexOf(':') + 1)"
  - name: sameSecurity
    expression: >-
      [variables.labels, variables.oldLabels].all(labels, labels.all(key,
        !string(key).startsWith('pod-security.kubernetes.io/') ||
        variables.labels[?key] == variables.oldLabels[?key]))
  - name: projects
    expression: "authorizer.group('management.cattle.io').resource('projects')"
validations:
  - message: putting a namespace into a project needs the right to manage that project's namespaces
    expression: >-
      variables.project == variables.oldProject || variables.project == '' ||
      variables.projects.name(variables.name).check('manage-namespaces').allowed()
  # A namespace in no project has the name "", which only a right on all projects covers.
  - message: moving a namespace needs the right to manage the namespaces of the project that it leaves, or of the cluster if that project has a quota
    expression: >-
      variables.project == variables.oldProject || oldObject == null ||
      variables.projects.name(variables.oldName).check('release-namespaces').allowed()
  - message: the label field.cattle.io/projectId must name the project in the annotation of that name
    expression: >-
      string(variables.labels[?'field.cattle.io/projectId'].orValue('')) in
      [string(variables.oldLabels[?'field.cattle.io/projectId'].orValue('')), variables.name] ||
      variables.projects.check('manage-namespaces').allowed()
  - message: changing a namespace's quota or default limits needs the right to manage its project's quotas
    expression: >-
      oldObject == null || variables.project == '' ||
      ['field.cattle.io/resourceQuota', 'field.cattle.io/containerDefaultResourceLimit'].all(key,
        string(variables.notes[?key].orValue('')) in [string(variables.oldNotes[?key].orValue('')), '{}'] &&
        (string(variables.notes[?key].orValue('')) != '{}' || string(variables.oldNotes[?key].orValue('')) in ['', '{}'])) ||
      variables.projects.name(variables.name).check('manage-quotas').allowed()
  - message: changing the Pod Security labels of a project's namespace needs the verb updatepsa on the project
    expression: >-
      (variables.project == '' && variables.oldProject == '') || variables.sameSecurity ||
      variables.projects.name(variables.name).check('updatepsa').allowed()
  # A project's owner can bind themselves inside a namespace, and keeps that right when it leaves the project.
  - message: changing the Pod Security labels of a namespace in no project needs a cluster-wide right to write it
    expression: >-
      variables.project != '' || oldObject == null || variables.sameSecurity ||
      ['patch', 'update'].exists(verb,
        authorizer.group('').resource('namespaces').name(object.metadata.name).check(verb).allowed())
  - message: this namespace is reserved for Drover, and cannot be in a project
    expression: >-
      !variables.reserved || (variables.project in ['', variables.oldProject] &&
      (oldObject != null || variables.projects.check('manage-namespaces').allowed()))
