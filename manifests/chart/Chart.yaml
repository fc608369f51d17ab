apiVersion: v2
name: churnguard
description: Finds Kubernetes writes that change nothing, and stops the loops behind them
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
