apiVersion: v2
name: weir
description: A Kubernetes-native stream processor that writes exactly-once time-series tables
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
