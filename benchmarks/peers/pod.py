"""A Deployment's running Pod. With the server's defaults and two managers' fields, it is about 5 kB of JSON."""

import hashlib
import uuid
from typing import Any

from kit import Kind, Object

POD = Kind("v1", "Pod")
IMAGE = "registry.example/shop/web"
STARTED = "2025-01-01T00:00:00Z"


def new_pod(number: int, namespace: str) -> Object:
    app = f"web-{number // 20}"
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": app,
        "uid": str(uuid.uuid5(uuid.NAMESPACE_DNS, app)),
    }
    container = {
        "name": "web",
        "image": f"{IMAGE}:1.4.2",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": "LOG_LEVEL", "value": "info"}, {"name": "SHARD", "value": str(number % 16)}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/web"}],
    }
    return POD.new(
        f"{app}-{number}",
        namespace=namespace,
        metadata={
            "labels": {"app": app, "pod-template-hash": _digest(app)[:10]},
            "ownerReferences": [owner | {"controller": True}],
        },
        spec={
            "nodeName": f"node-{number % 200}",
            "containers": [container],
            "volumes": [{"name": "config", "configMap": {"name": app}}],
        },
    )


def running_status(number: int) -> dict[str, Any]:
    conditions = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    return {
        "phase": "Running",
        "hostIP": f"192.0.2.{number % 200 + 1}",
        "podIP": f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}",
        "startTime": STARTED,
        "conditions": [{"type": each, "status": "True", "lastTransitionTime": STARTED} for each in conditions],
        "containerStatuses": [
            {
                "name": "web",
                "ready": True,
                "started": True,
                "restartCount": 0,
                "image": f"{IMAGE}:1.4.2",
                "imageID": f"{IMAGE}@sha256:{_digest(IMAGE)}",
                "containerID": f"containerd://{_digest(str(number))}",
                "state": {"running": {"startedAt": STARTED}},
            }
        ],
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
