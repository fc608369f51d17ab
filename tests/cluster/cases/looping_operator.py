"""The operator of behind_a_loop.rs, for kopf, with kopf's own retries and the official Python client."""

import os
import threading

import kopf
from kubernetes import client, config

config.load_kube_config()
core = client.CoreV1Api()
# kopf runs a timer and a handler of one object side by side.
one_at_a_time = threading.Lock()


def child(name, owner, **content):
    body = {"metadata": {"name": name}, **content}
    kopf.append_owner_reference(body, owner)
    return body


@kopf.timer("example.test", "v1", "widgets", interval=0.2)
@kopf.on.update("example.test", "v1", "widgets", field="spec")
def reconcile(body, namespace, **_):
    with one_at_a_time:
        looping = child("looping", body, data={"key": "same"})
        if os.environ["FAULT"] == "NoOp":
            core.replace_namespaced_config_map("looping", namespace, looping)
        else:
            core.delete_namespaced_config_map("looping", namespace)
            core.create_namespaced_config_map(namespace, looping)

        if not core.list_namespaced_secret(namespace, field_selector="metadata.name=password").items:
            core.create_namespaced_secret(namespace, child("password", body, stringData={"password": "value"}))
        size = {"key": str(body["spec"]["size"])}
        if core.read_namespaced_config_map("size", namespace).data != size:
            core.patch_namespaced_config_map("size", namespace, {"data": size})
