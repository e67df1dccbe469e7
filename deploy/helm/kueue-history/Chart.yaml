apiVersion: v2
name: kueue-history
description: An audit log and timeline service for Kueue
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
keywords: [kueue, audit, scheduling]
