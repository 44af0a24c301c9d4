# Settings and features, with their defaults. Most exist because Rancher's clients read them.
Setting:
  auth-user-session-ttl-minutes: "960"
  auth-token-default-ttl-minutes: "129600"
  auth-token-max-ttl-minutes: "129600"
  kubeconfig-default-token-ttl-minutes: "43200"
  password-min-length: "12"
  system-namespaces: kube-system,kube-public,kube-node-lease
  first-login: "false"
  eula-agreed: ""
  hide-local-cluster: "false"
  ui-pl: Drover
  ui-brand: ""
  ui-banners: "{}"
  ui-issues: ""
  ui-default-landing: vue
  ui-performance: ""
  ui-community-links: "false"
  ui-custom-links: ""
  # Each process gives these three their values as it starts.
  cacerts: ""
  server-url: ""
  server-version: ""

# `server-version` starts with this. Below 2.13 the Dashboard falls back to older menus and detail pages.
rancherVersion: 2.15.0

# What a login page reads before anyone has logged in.
public: [cacerts, first-login, ui-pl, ui-brand, ui-banners, ui-issues, ui-default-landing]
readOnly: [cacerts, server-version]

# Drover has none of the features that are off, so they are locked.
Feature:
  multi-cluster-management: true
  cluster-shell: false
  continuous-delivery: false
  fleet: false
  harvester: false
  rke2: false
  uiextension: false
