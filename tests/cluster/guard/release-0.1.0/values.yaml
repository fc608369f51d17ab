# Values for the chart of 0.1.0, with every threshold that it had set to something other than its default.
image: {repository: registry.example.com/churnguard, tag: 0.1.0}
mode: enforce
rules:
  - {controller: "*:noobaa", mode: "off"}
  - {resource: deployments.apps, namespace: "team-*", name: web, mode: audit}
memoryMiB: 24
watch: {excludeNamespaces: [kube-system, vault], excludeResources: [pods], secrets: false}
replicas: 3
networkPolicy: {enabled: true}
dashboard: {enabled: true}
thresholds:
  findings:
    rememberDeleted: 15m
    recreate: {count: 3, within: 2h}
    rerun: {count: 6, within: 2h}
    noOp: 4
    cosmetic: 6
    fight: 3
    hot: {count: 200, within: 15m}
    flapping: {count: 8, within: 2h}
    replacement: {count: 30, within: 15m}
    runaway: {count: 30, within: 15m}
    failing: {count: 30, within: 15m}
    endAfter: 15m
    expireAfter: 48h
  breakers:
    recreate: {count: 4, within: 15m}
    noOp: {count: 40, within: 45s}
    timestamps: {count: 15, within: 90s}
    order: {count: 4, within: 2h}
    openFor: 20s
    openForAtMost: 2m
    reopenAfter: 5s
    heartbeatEvery: 15s
    absorbOrderFor: 30m
    waitForMissing: 15s
    restFor: 10m
