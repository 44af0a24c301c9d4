# The resources of /oapi/v1, by the group <name>.openshift.io that serves them now.
oapi:
  apps: [deploymentconfigs]
  authorization:
    [roles, clusterroles, rolebindings, clusterrolebindings, rolebindingrestrictions, subjectaccessreviews,
     localsubjectaccessreviews, resourceaccessreviews, localresourceaccessreviews, subjectrulesreviews,
     selfsubjectrulesreviews]
  build: [builds, buildconfigs]
  image:
    [images, imagesignatures, imagestreams, imagestreamtags, imagestreamimages, imagestreamimports,
     imagestreammappings]
  network: [clusternetworks, hostsubnets, netnamespaces, egressnetworkpolicies]
  oauth: [oauthaccesstokens, oauthauthorizetokens, oauthclients, oauthclientauthorizations]
  project: [projects, projectrequests]
  quota: [clusterresourcequotas, appliedclusterresourcequotas]
  route: [routes]
  security:
    [podsecuritypolicyreviews, podsecuritypolicysubjectreviews, podsecuritypolicyselfsubjectreviews,
     securitycontextconstraints]
  template: [templates, processedtemplates]
  user: [users, groups, identities, useridentitymappings]

states:
  route.openshift.io.route:
    states:
      - {if: {condition: {at: status.ingress.conditions, type: Admitted, status: "True"}}, message: "{message}"}
      - if: {condition: {at: status.ingress.conditions, type: Admitted, status: "False"}}
        name: rejected
        flag: error
        message: "{message}"
      - {name: pending, flag: transitioning, message: No router has admitted the route}

  apps.openshift.io.deploymentconfig:
    numbers:
      generation: {at: metadata.generation}
      observed: {at: status.observedGeneration}
      wanted: {at: spec.replicas}
      updated: {at: status.updatedReplicas}
      available: {at: status.availableReplicas}
    states:
      - {if: {set: spec.paused}, name: paused}
      - if: {condition: {type: Progressing, status: "False"}}
        <<: &failed {name: failed, flag: error, message: "{message}"}
      - {if: {condition: {type: ReplicaFailure, status: "True"}}, <<: *failed}
      - if: {below: [observed, generation]}
        <<: &updating {name: updating, flag: transitioning}
        message: "Generation {generation} has not been observed"
      - {if: {below: [updated, wanted]}, <<: *updating, message: "Updated: {updated}/{wanted}"}
      - {if: {below: [available, wanted]}, <<: *updating, message: "Available: {available}/{wanted}"}
      - {name: active}

  build.openshift.io.build:
    states:
      - {if: {equal: {status.phase: New}}, name: new, <<: &busy {flag: transitioning, message: "{status.message}"}}
      - {if: {equal: {status.phase: Pending}}, name: pending, <<: *busy}
      - {if: {equal: {status.phase: Running}}, name: running, <<: *busy}
      - {if: {equal: {status.phase: Failed}}, name: failed, flag: error, message: "{status.message}"}
      - {if: {equal: {status.phase: Error}}, name: error, flag: error, message: "{status.message}"}
      - {if: {equal: {status.phase: Complete}}, name: complete, message: "{status.message}"}
      - {if: {equal: {status.phase: Cancelled}}, name: cancelled, message: "{status.message}"}
      - {unless: {set: status.phase}, name: new, <<: *busy}
