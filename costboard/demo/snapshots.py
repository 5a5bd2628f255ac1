"""A made-up cluster's Kubernetes objects, as an API server would give them, read as a live cluster's are."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache, lru_cache
from itertools import chain
from typing import Any
from uuid import NAMESPACE_DNS, uuid5

import msgspec
from django.db import transaction

from clusters.kube import objects
from clusters.kube.objects import KINDS, Metadata, OwnerReference
from clusters.kube.reader import Reader
from clusters.models import Cluster, PodRun
from clusters.observation import Observation
from clusters.records import FARGATE, Usage
from clusters.usage import containers
from costboard.base.clock import DAY, HOUR, floor, to_datetime
from costboard.base.digest import content_id
from costboard.demo import simulation
from costboard.demo.shop import Balancer, ShopContainer, ShopNodePool, ShopVolume, ShopWorkload, Site, shop
from costboard.demo.simulation import SimulatedNode, SimulatedPod, Story
from pricing import fargate, shapes

NAME_LABEL = "app.kubernetes.io/name"
_GPU = "nvidia.com/gpu"
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"  # of the names that Kubernetes generates
_BETWEEN = {"Deployment": "ReplicaSet", "CronJob": "Job"}


@lru_cache(maxsize=4096)
def uid_of(*subject: object) -> str:
    return str(uuid5(NAMESPACE_DNS, repr(subject)))


def _letters(number: int, length: int) -> str:
    return "".join(_ALPHABET[number // 27**place % 27] for place in range(length))


def _moment(at_s: int | None) -> datetime | None:
    return None if at_s is None else to_datetime(at_s)


def _present(labels: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in labels.items() if value}


def _pool_label(pool: ShopNodePool) -> dict[str, str]:
    return {"karpenter.sh/nodepool" if pool.spot else "eks.amazonaws.com/nodegroup": pool.name}


def _quantities(room: simulation.Room) -> objects.Quantities:
    memory = f"{room.memory_bytes // 1024}Ki"
    return _present({"cpu": f"{room.cpu_millicores}m", "memory": memory, "pods": room.pods, _GPU: room.gpus})


def node_name(site: Site, node: SimulatedNode) -> str:
    address = (node.serial * 2654435761 % 2**24).to_bytes(3)  # an odd factor, so no address comes twice
    domain = "ec2.internal" if site.region == "us-east-1" else f"{site.region}.compute.internal"
    return f"{'' if node.pool else 'fargate-'}ip-10-{address[0]}-{address[1]}-{address[2]}.{domain}"


def node_manifest(site: Site, made: SimulatedNode) -> objects.Node:
    name, pool = node_name(site, made), made.pool
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": shapes.shipped()[made.instance_type].arch if pool else "amd64",
        "topology.kubernetes.io/region": site.region,
        "topology.kubernetes.io/zone": made.zone,
        "topology.k8s.aws/zone-id": site.zones[made.zone],
    }
    if pool:
        bought = (
            {"karpenter.sh/capacity-type": "spot"} if pool.spot else {"eks.amazonaws.com/capacityType": "ON_DEMAND"}
        )
        labels |= {"node.kubernetes.io/instance-type": made.instance_type, **_pool_label(pool), **bought}
        instance, taint = f"i-0{content_id(site.name, made.serial):016x}", (pool.taint, "true")
        whole, usable = simulation.capacity(made.instance_type), simulation.allocatable(made.instance_type)
    else:
        labels["eks.amazonaws.com/compute-type"] = FARGATE
        instance, taint = name, ("eks.amazonaws.com/compute-type", FARGATE)
        whole = usable = simulation.Room(4000, 16 * fargate.GIB, 0, 1)  # says nothing of what is billed
    # As on a real node, the file system is about 12 MiB short of its disk.
    disk = {"ephemeral-storage": f"{(pool.root_disk_gib if pool else 30) * 2**20 - 12308}Ki"}
    return objects.Node(
        metadata=Metadata(
            name=name,
            uid=uid_of(site.name, made.serial),
            labels=labels,
            creation_timestamp=to_datetime(made.start_s),
            deletion_timestamp=_moment(made.end_s),
        ),
        spec=objects.NodeSpec(
            provider_id=f"aws:///{made.zone}/{instance}",
            taints=(objects.Taint(key=taint[0], value=taint[1], effect="NoSchedule"),) if taint[0] else (),
        ),
        status=objects.NodeStatus(capacity=_quantities(whole) | disk, allocatable=_quantities(usable)),
    )


def namespace(site: Site, name: str) -> objects.Object:
    labels = _present({"kubernetes.io/metadata.name": name, "team": shop().teams.get(name)})
    return objects.Object(metadata=Metadata(name=name, uid=uid_of(site.name, name), labels=labels))


def _reference(kind: str, owner: objects.Object) -> tuple[OwnerReference]:
    return (OwnerReference(kind=kind, name=owner.metadata.name, uid=owner.metadata.uid, controller=True),)


@lru_cache(maxsize=1024)
def owners(site: Site, workload: ShopWorkload, revision: int) -> tuple[tuple[str, objects.Object], ...]:
    """With their kinds: the workload, and then its ReplicaSet or Job if it has such."""
    place = workload.namespace
    uid, labels = uid_of(site.name, place, workload.name), _present({NAME_LABEL: workload.name, "team": workload.team})
    top = objects.Object(metadata=Metadata(name=workload.name, namespace=place, uid=uid, labels=labels))
    if not (kind := _BETWEEN.get(workload.kind)):
        return ((workload.kind, top),)
    name = f"{workload.name}-{revision if kind == 'Job' else _letters(content_id(uid, revision), 10)}"
    above = _reference(workload.kind, top)
    metadata = Metadata(name=name, namespace=place, uid=uid_of(uid, revision), owner_references=above)
    return (workload.kind, top), (kind, objects.Object(metadata=metadata))


def _sidecar(one: ShopContainer) -> objects.Container:
    resources = objects.Requirements(requests={"cpu": one.cpu, "memory": one.memory})
    return objects.Container(name=one.name, resources=resources, restart_policy="Always")


@cache
def _template(site: Site, workload: ShopWorkload) -> dict[str, Any]:
    """The fields of a `PodSpec` that replicas share."""
    resources = objects.Requirements(
        requests=_present({"cpu": workload.cpu, "memory": workload.memory, _GPU: workload.gpus}),
        limits=_present({_GPU: workload.gpus}),
    )
    security = objects.SecurityContext(privileged=workload.privileged)
    spec: dict[str, Any] = {
        "containers": (objects.Container(name=workload.name, resources=resources, security_context=security),),
        "init_containers": tuple(map(_sidecar, workload.sidecars)),
        "scheduler_name": "fargate-scheduler" if workload.pool == FARGATE else "default-scheduler",
        "host_network": workload.privileged,
    }
    if pool := next((pool for pool in site.pools if pool.name == workload.pool), None):
        spec["node_selector"] = _pool_label(pool)
        if pool.taint:
            spec["tolerations"] = ({"key": pool.taint, "operator": "Exists", "effect": "NoSchedule"},)
    if workload.kind == "DaemonSet":
        spec["tolerations"] = ({"operator": "Exists"},)
        spec["volumes"] = (objects.Volume(name="host", host_path=objects.VolumeSource()),)
    if workload.kind == "StatefulSet":
        apart = {"labelSelector": {"matchLabels": {NAME_LABEL: workload.name}}, "topologyKey": "kubernetes.io/hostname"}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    return spec


def _status(made: SimulatedPod) -> objects.PodStatus:
    ended = objects.ContainerState(terminated=objects.Termination(finished_at=_moment(made.finished_s)))
    return objects.PodStatus(
        phase="Running" if made.finished_s is None else "Succeeded",
        start_time=to_datetime(made.start_s),
        container_statuses=(objects.ContainerStatus(name=made.workload.name, state=ended),),
    )


def pod_manifest(site: Site, made: SimulatedPod) -> objects.Pod:
    workload = made.workload
    kind, owner = owners(site, workload, made.revision)[-1]
    name = f"{owner.metadata.name}-{made.ordinal if kind == 'StatefulSet' else _letters(made.serial * 7368787, 5)}"
    labels = _present({NAME_LABEL: workload.name, "team": workload.pod_team})
    spec, annotations = _template(site, workload), objects.Annotations()
    if kind == "ReplicaSet":
        labels["pod-template-hash"] = owner.metadata.name.rpartition("-")[2]
    if kind == "StatefulSet":
        claim = objects.VolumeSource(claim_name=f"data-{name}")
        spec = spec | {"volumes": (objects.Volume(name="data", persistent_volume_claim=claim),)}
    if workload.pool == FARGATE and (size := fargate.size_for(*simulation.needs(workload)[:2])):
        labels["eks.amazonaws.com/fargate-profile"] = workload.namespace
        provisioned = f"{size.cpu_millicores / 1000:g}vCPU {size.memory_mib / 1024:g}GB"
        annotations = objects.Annotations(capacity_provisioned=provisioned)
    return objects.Pod(
        metadata=Metadata(
            name=name,
            namespace=workload.namespace,
            uid=uid_of(site.name, made.serial),
            labels=labels,
            annotations=annotations,
            owner_references=_reference(kind, owner),
            creation_timestamp=to_datetime(made.start_s),
            deletion_timestamp=_moment(made.end_s),
        ),
        spec=objects.PodSpec(node_name=node_name(site, made.node), **spec),
        status=_status(made),
    )


def metrics(of: objects.Pod, used: dict[str, Usage]) -> objects.PodMetrics:
    return objects.PodMetrics(
        metadata=Metadata(name=of.metadata.name, namespace=of.metadata.namespace),
        containers=tuple(
            objects.ContainerUsage(name=name, usage={"cpu": f"{cpu}m", "memory": f"{memory // 1024}Ki"})
            for name, (cpu, memory) in used.items()
        ),
    )


Manifest = dict[str, Any]
_DRIVER = "ebs.csi.aws.com"
_CLASSES = {
    "gp2": {"type": "gp2"},
    "gp3": {"type": "gp3"},
    "gp3-fast": {"type": "gp3", "iops": "6000", "throughput": "250"},
    "io2": {"type": "io2", "iops": "2000"},
}


def _object(site: Site, kind: str, namespace: str, name: str, team: str = "", **fields: Any) -> Manifest:
    labels = {"team": team} if team else {}
    metadata = {"name": name, "namespace": namespace, "uid": uid_of(site.name, kind, namespace, name), "labels": labels}
    return {"kind": kind, "metadata": metadata, **fields}


def _volume(site: Site, volume: ShopVolume) -> Iterator[Manifest]:
    uid = uid_of(site.name, "PersistentVolumeClaim", volume.namespace, volume.claim)
    spec = {
        "capacity": {"storage": volume.size},
        "storageClassName": volume.storage_class,
        "claimRef": {"namespace": volume.namespace, "name": volume.claim},
        "csi": {"driver": _DRIVER, "volumeHandle": f"vol-0{content_id(uid):016x}"},
    }
    status = {"phase": "Released" if volume.released else "Bound"}
    yield _object(site, "PersistentVolume", "", f"pvc-{uid}", spec=spec, status=status)
    if not volume.released:
        yield _object(site, "PersistentVolumeClaim", volume.namespace, volume.claim, volume.team)


def _balancer(site: Site, balancer: Balancer) -> Iterator[Manifest]:
    label = f"k8s-{balancer.name}-{content_id(site.name, balancer.name) % 16**10:010x}"
    domain = f"elb.{site.region}" if balancer.type == "nlb" else f"{site.region}.elb"
    status = {"loadBalancer": {"ingress": [{"hostname": f"{label}.{domain}.amazonaws.com"}]}}
    for target in balancer.targets:
        namespace, name = target.split("/")
        spec: Manifest = {"selector": {NAME_LABEL: name}}
        if balancer.type == "alb":
            yield _object(site, "Service", namespace, name, spec=spec)
            spec = {"ingressClassName": "alb", "defaultBackend": {"service": {"name": name}}}
            yield _object(site, "Ingress", namespace, name, spec=spec, status=status)
        else:
            yield _object(site, "Service", namespace, name, spec=spec | {"type": "LoadBalancer"}, status=status)


@cache
def everything(site: Site) -> list[tuple[str, objects.Object]]:
    """With their kinds. They stay as they are all through the story, while the pods that use them come and go."""
    found = [_object(site, "StorageClass", "", name, provisioner=_DRIVER, parameters=p) for name, p in _CLASSES.items()]
    mounted = [
        ShopVolume(one.namespace, f"data-{one.name}-{ordinal}", *one.volume, team=one.team or one.pod_team)
        for one in site.workloads
        if one.kind == "StatefulSet"
        for ordinal in range(one.replicas)
    ]
    found += [made for volume in (*mounted, *site.volumes) for made in _volume(site, volume)]
    found += [made for balancer in site.balancers for made in _balancer(site, balancer)]
    return [(made["kind"], msgspec.convert(made, objects.KINDS[made["kind"]])) for made in found]


def observe(story: Story, at_s: int) -> Observation:
    """The story must stand at the previous snapshot."""
    story.advance(at_s)
    site, fleet = story.site, story.fleet
    reader = Reader(Observation(at_s, listed=set(KINDS), replayed=True, region=site.region))
    reader.observation.extended_support = site.extended_support
    for node in chain(fleet.ended_nodes, *fleet.nodes.values()):
        reader.add("Node", node_manifest(site, node), gone=node.end_s is not None)
    pods = list(chain(fleet.ended_pods, *fleet.pods.values()))
    for pod in pods:
        reader.add("Pod", manifest := pod_manifest(site, pod), gone=pod.end_s is not None)
        if pod.end_s is None and pod.finished_s is None:
            used = simulation.use(pod.workload, manifest.metadata.name, at_s)
            reader.add("PodMetrics", metrics(manifest, used))
    for workload, revision in dict.fromkeys((pod.workload, pod.revision) for pod in pods):
        for kind, owner in owners(site, workload, revision):
            reader.add(kind, owner)
    for kind, item in everything(site):
        reader.add(kind, item)
    holding = (item.metadata.namespace for _, item in everything(site))
    for name in filter(None, dict.fromkeys(chain((pod.workload.namespace for pod in pods), holding))):
        reader.add("Namespace", namespace(site, name))
    return reader.observation


_EVERY_S = 3 * HOUR
_FOR_S = 8 * DAY


def add_samples(cluster: Cluster, site: Site, before_s: int, until_s: int) -> None:
    """From the cluster's latest snapshot to its next, of the pods that the latest saw at work."""
    from_s = max(cluster.latest_s or before_s, until_s - _FOR_S)
    if not (times_s := range(floor(from_s, _EVERY_S) + _EVERY_S, before_s, _EVERY_S)):
        return
    known = {(one.namespace, one.name): one for one in (*site.workloads, *shop().daemons)}
    runs = PodRun.objects.filter(cluster=cluster, end_s=None, finished_s=None).exclude(workload__kind="CronJob")
    pods = list(runs.values_list("id", "workload__namespace", "workload__name", "name", *containers.Alike._fields))
    with transaction.atomic():
        if not Cluster.objects.filter(id=cluster.id, revision=cluster.revision).update(demo=True):
            return  # another load is ahead, or the demo was removed
        sampled_s = containers.open_hour(cluster)[0]
        for at_s in (at_s for at_s in times_s if at_s > sampled_s):
            replicas: containers.Replicas = defaultdict(dict)
            for run_id, namespace, name, pod, *alike in pods:
                replicas[tuple(alike)][run_id] = simulation.use(known[namespace, name], pod, at_s)
            containers.add(cluster, at_s, replicas)
