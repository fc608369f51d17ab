apiVersion: v2
name: churnguard
description: Finds Kubernetes writes that change nothing, and stops the loops behind them
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
