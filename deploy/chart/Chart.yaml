apiVersion: v2
name: drover
description: Rancher's APIs in front of plain Kubernetes clusters
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
