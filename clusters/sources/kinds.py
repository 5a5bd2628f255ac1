"""The kinds that a live snapshot reads. The rights to ask for follow from this table."""

from collections.abc import Collection
from typing import NamedTuple

from clusters.kube.objects import BINDING_KINDS, ROUTE_KINDS
from costboard.base.words import listing


class ApiKind(NamedTuple):
    name: str  # a key of `clusters.kube.objects.KINDS`
    group: str
    resource: str
    version: str = "v1"

    @property
    def path(self) -> str:
        return f"/{f'apis/{self.group}' if self.group else 'api'}/{self.version}/{self.resource}"


PODS = ApiKind("Pod", "", "pods")
NODES = ApiKind("Node", "", "nodes")
NAMESPACES = ApiKind("Namespace", "", "namespaces")
REQUIRED = (
    NODES,
    PODS,
    NAMESPACES,
    ApiKind("ReplicaSet", "apps", "replicasets"),
    ApiKind("Deployment", "apps", "deployments"),
    ApiKind("StatefulSet", "apps", "statefulsets"),
    ApiKind("DaemonSet", "apps", "daemonsets"),
    ApiKind("Job", "batch", "jobs"),
    ApiKind("CronJob", "batch", "cronjobs"),
)
# Not every cluster has these, and their versions vary, so the API server is asked for them first.
GATEWAY_API = "gateway.networking.k8s.io"
DISCOVERED = (
    ApiKind("VolumeAttributesClass", "storage.k8s.io", "volumeattributesclasses"),
    ApiKind("GatewayClass", GATEWAY_API, "gatewayclasses"),
    ApiKind("Gateway", GATEWAY_API, "gateways"),
    ApiKind("HTTPRoute", GATEWAY_API, "httproutes"),
    ApiKind("GRPCRoute", GATEWAY_API, "grpcroutes"),
    ApiKind("TLSRoute", GATEWAY_API, "tlsroutes", "v1alpha2"),
    ApiKind("TCPRoute", GATEWAY_API, "tcproutes", "v1alpha2"),
    ApiKind("UDPRoute", GATEWAY_API, "udproutes", "v1alpha2"),
    ApiKind("TargetGroupBinding", "elbv2.k8s.aws", "targetgroupbindings", "v1beta1"),
    ApiKind("AutoModeTargetGroupBinding", "eks.amazonaws.com", "targetgroupbindings"),
)
# A role without these still gives the cost of nodes and pods.
OPTIONAL = (
    ApiKind("PersistentVolume", "", "persistentvolumes"),
    ApiKind("PersistentVolumeClaim", "", "persistentvolumeclaims"),
    ApiKind("StorageClass", "storage.k8s.io", "storageclasses"),
    ApiKind("Service", "", "services"),
    ApiKind("Ingress", "networking.k8s.io", "ingresses"),
    *DISCOVERED,
)
COLLECTED = REQUIRED + OPTIONAL
METRICS = ApiKind("PodMetrics", "metrics.k8s.io", "pods", "v1beta1")  # optional, and never watched
# These are for advice alone. They are listed now and then, and never watched.
POLICIES = (
    ApiKind("HorizontalPodAutoscaler", "autoscaling", "horizontalpodautoscalers", "v2"),
    ApiKind("PodDisruptionBudget", "policy", "poddisruptionbudgets"),
    ApiKind("ScaledObject", "keda.sh", "scaledobjects", "v1alpha1"),
    ApiKind("VerticalPodAutoscaler", "autoscaling.k8s.io", "verticalpodautoscalers"),
    ApiKind("NodePool", "karpenter.sh", "nodepools"),
    ApiKind("NodeOverlay", "karpenter.sh", "nodeoverlays", "v1alpha1"),
)

# What it does to costs when an optional kind cannot be read.
WITHOUT = {
    "PersistentVolume": "volumes are left out",
    "PersistentVolumeClaim": "unmounted volumes go by their namespace's labels alone",
    "StorageClass": "volumes are taken to be gp3",
    "Service": "load balancers are left out",
    "Ingress": "Application Load Balancers are left out",
    "VolumeAttributesClass": "volumes that name one are priced as they were made",
    "Gateway": "the load balancers of Gateways are left out",
    **dict.fromkeys(ROUTE_KINDS, "Gateways pay for their load balancers themselves"),
    **dict.fromkeys(BINDING_KINDS, "load balancers that were made outside the cluster are left out"),
}
_COVERED_BY = {
    **dict.fromkeys(("PersistentVolumeClaim", "StorageClass", "VolumeAttributesClass"), "PersistentVolume"),
    **dict.fromkeys(ROUTE_KINDS, "Gateway"),
    "Ingress": "Service",
}


def consequences(missing: Collection[str]) -> str:
    """To follow "so"."""
    if "PersistentVolume" in missing and "Service" in missing:
        return "volumes and load balancers are left out"
    texts = (text for kind, text in WITHOUT.items() if kind in missing and _COVERED_BY.get(kind) not in missing)
    return listing(dict.fromkeys(texts)) or "an upload cannot end the last Gateway"


def resources(kinds: Collection[str]) -> str:
    return listing(dict.fromkeys(kind.resource for kind in OPTIONAL if kind.name in kinds))
