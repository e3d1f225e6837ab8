apiVersion: v2
name: tallyard
description: A batch scheduler for Kubernetes with the semantics of YARN
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
keywords: [batch, scheduler, queues, yarn]
annotations:
  licenses: Apache-2.0
