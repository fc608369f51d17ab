"""A kopf operator that takes the server's spelling of a memory limit for drift."""

import kopf
import kubernetes

LIMITS = {"memory": "2048Mi"}


@kopf.on.event("example.test", "v1", "widgets")
def reconcile(name, namespace, **_):
    kubernetes.config.load_kube_config()
    api = kubernetes.client.CoreV1Api()
    wanted = {"template": {"spec": {"containers": [{"name": "app", "resources": {"limits": LIMITS}}]}}}
    for _ in range(5):
        stored = api.read_namespaced_pod_template(name, namespace)
        if stored.template.spec.containers[0].resources.limits != LIMITS:
            api.patch_namespaced_pod_template(name, namespace, wanted)
    print("reconciled", name, flush=True)
