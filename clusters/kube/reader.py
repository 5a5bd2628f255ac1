"""The one reader that turns Kubernetes objects into an `Observation`, wherever they come from."""

import re
from datetime import datetime
from typing import NamedTuple

import msgspec

from clusters.asset_records import Known, KnownClaim, KnownGatewayClass
from clusters.kube import load_balancers, nodes, objects, volumes
from clusters.kube.pod_specs import (
    MOST,
    as_any_replica,
    effective_amounts,
    pod_accelerators,
    pod_traits,
    storable,
    to_resources,
)
from clusters.kube.quantity import billionths
from clusters.kube.run_names import is_kind_of_a_run
from clusters.observation import Observation, Sighting
from clusters.records import (
    PASSING_LABELS,
    Labels,
    NodeTraits,
    ObservedPod,
    Owner,
    Pending,
    PodTraits,
    Reference,
    Resources,
    Usage,
)
from costboard.base.clock import to_seconds
from costboard.base.digest import content_id
from costboard.base.errors import UserError

_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
_OF_A_CRON_JOB = re.compile(r"(.+)-(?:2[5-9]|3[0-9])[0-9]{6}")  # it names its Jobs for their minute since 1970
_MOST_CONTROLLERS = 250  # whose replicas are remembered. A listing has them one after another
_FINISHED = ("Succeeded", "Failed")
_PROVISIONED = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,3})?)vCPU ([0-9]{1,4}(?:\.[0-9]{1,3})?)GB")


def _seconds(moment: datetime | None) -> int | None:
    return to_seconds(moment) if moment else None


def _times(metadata: objects.Metadata) -> tuple[int | None, int | None]:
    return _seconds(metadata.creation_timestamp), _seconds(metadata.deletion_timestamp)


def controller_of(metadata: objects.Metadata) -> Reference | None:
    for owner in metadata.owner_references:
        if owner.controller and owner.kind != "Node":  # a static pod is its own workload
            return Reference(owner.uid or f"{owner.kind}/{metadata.namespace}/{owner.name}", owner.kind, owner.name)
    return None


def presumed_workload(metadata: objects.Metadata, controller: Reference | None) -> tuple[str, str]:
    if controller is None:
        return "Pod", metadata.name
    for label, kind in _HASH_LABELS.items():
        suffix = f"-{metadata.labels.get(label)}"
        if controller.kind == "ReplicaSet" and controller.name.endswith(suffix):
            return kind, controller.name.removesuffix(suffix)
    if controller.kind == "Job" and (scheduled := _OF_A_CRON_JOB.fullmatch(controller.name)):
        return "CronJob", scheduled[1]
    return controller.kind, controller.name


def _scheduled(pod: objects.Pod) -> datetime | None:
    bound = (c for c in pod.status.conditions if c.type == "PodScheduled" and str(c.status) == "True")
    at = next((condition.last_transition_time for condition in bound), None)
    return at or pod.status.start_time or pod.metadata.creation_timestamp


def _finish_s(status: objects.PodStatus) -> int | None:
    ends = (c.state.terminated.finished_at for c in status.container_statuses + status.init_container_statuses)
    return max((to_seconds(end) for end in ends if end), default=0) or None


def _claims(pod: objects.Pod) -> str:
    names = set()
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            names.add(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral:  # whose claim Kubernetes makes, and names so
            names.add(f"{pod.metadata.name}-{volume.name}")
        elif volume.aws_elastic_block_store:  # which has no claim and tells no size, so it is reported as unknown
            names.add(volume.aws_elastic_block_store.volume_id.rpartition("/")[2])
    return " ".join(f"{pod.metadata.namespace or 'default'}/{name}" for name in sorted(names))


def _pending(pod: objects.Pod, gone: bool) -> Pending:
    metadata, gone = pod.metadata, gone or pod.status.phase in _FINISHED
    labels = tuple(sorted(metadata.labels.items()))
    return Pending(metadata.namespace or "default", metadata.name, labels, _claims(pod), gone)


def _usage(cpu: int, memory: int) -> Usage:
    """From billionths of a core and of a byte."""
    millicores, memory_bytes = (cpu + 500_000) // 1_000_000, -(-memory // 1_000_000_000)
    if millicores > MOST.cpu_millicores or memory_bytes > MOST.memory_bytes:
        return Usage(min(millicores, MOST.cpu_millicores), min(memory_bytes, MOST.memory_bytes))
    return Usage(millicores, memory_bytes)


class _Sizing(NamedTuple):
    """What a pod has in common with the other replicas of its controller, unless it is being resized."""

    pod: objects.Pod
    requests: Resources
    accelerators: str
    traits_id: int
    finishes: bool


class Reader:
    """Collects objects. A later version of an object replaces an earlier one, so events can be fed in order."""

    def __init__(self, observation: Observation) -> None:
        self.observation = observation
        # Replicas share their labels and traits, which keeps a large cluster small in memory.
        self._labels: dict[Labels, Labels] = {}
        self._trait_ids: dict[bytes, int] = {}
        self._sizings: dict[Reference | None, _Sizing] = {}

    def add(self, kind: str, item: objects.Object, gone: bool = False) -> None:
        """`item` is of the type `objects.KINDS[kind]`. `gone` says that it was seen being deleted."""
        metadata, seen = item.metadata, self.observation
        if not metadata.name:
            raise UserError(f"a {kind} has no metadata.name")
        uid = metadata.uid or f"{kind}/{metadata.namespace}/{metadata.name}"
        if not metadata.uid and kind in ("Pod", "Node"):
            uid += f"/{_seconds(metadata.creation_timestamp)}"
        try:
            if isinstance(item, objects.Pod):
                if item.spec.node_name:
                    seen.pods[uid] = self._pod(item, gone)
                else:
                    seen.pending[uid] = _pending(item, gone)
            elif isinstance(item, objects.Node):
                facts = nodes.facts(item, self._traits_id(nodes.traits(item)))
                seen.nodes[uid] = Sighting(facts, *_times(metadata), gone=gone)
                seen.kubelet_versions.add(item.status.node_info.kubelet_version)
            elif isinstance(item, objects.PodMetrics):
                self._usage(item)
            elif kind in objects.ASSET_KINDS:
                seen.assets[uid] = Sighting(self._asset(kind, item), *_times(metadata), gone=gone)
            else:
                namespace = "" if kind == "Namespace" else metadata.namespace or "default"
                labels = self._lasting_labels(metadata)
                seen.owners[uid] = Owner(kind, namespace, metadata.name, labels, controller_of(metadata), gone)
        except UserError as error:
            raise UserError(f"{kind} {metadata.name}: {error}") from None

    def _asset(self, kind: str, item: objects.Object) -> Known:
        if isinstance(item, objects.PersistentVolume):
            return volumes.read_volume(item)
        if isinstance(item, objects.StorageClass):
            return volumes.read_class(item)
        if isinstance(item, objects.VolumeAttributesClass):
            return volumes.read_attributes_class(item)
        if isinstance(item, objects.Service):
            return load_balancers.read_service(item)
        if isinstance(item, objects.Ingress):
            return load_balancers.read_ingress(item)
        if isinstance(item, objects.Gateway):
            return load_balancers.read_gateway(item)
        if isinstance(item, objects.Route):
            return load_balancers.read_route(kind, item)
        if isinstance(item, objects.TargetGroupBinding):
            return load_balancers.read_binding(kind, item)
        if kind == KnownGatewayClass.KIND:
            return KnownGatewayClass(item.metadata.name)
        metadata = item.metadata
        runs = (one.name for one in metadata.owner_references if one.kind == "Pod" or is_kind_of_a_run(one.kind))
        return KnownClaim(
            metadata.namespace or "default", metadata.name, self._lasting_labels(metadata), next(runs, "")
        )

    def _lasting_labels(self, metadata: objects.Metadata) -> Labels:
        labels = tuple(sorted(pair for pair in metadata.labels.items() if pair[0] not in PASSING_LABELS))
        return self._labels.setdefault(labels, labels)

    def _traits_id(self, traits: PodTraits | NodeTraits) -> int:
        encoded = msgspec.json.encode(traits, order="deterministic")
        if (traits_id := self._trait_ids.get(encoded)) is None:
            traits_id = self._trait_ids[encoded] = content_id(encoded)
            self.observation.traits[traits_id] = encoded
        return traits_id

    def _sizing(self, pod: objects.Pod, controller: Reference | None) -> _Sizing:
        known = self._sizings.get(controller)
        if not known or known.pod != pod:
            if len(self._sizings) > _MOST_CONTROLLERS:
                self._sizings.clear()
            requested = effective_amounts(pod.spec, pod.status)
            traits = pod_traits(pod.spec, pod.metadata.annotations.not_evicted, pod.status)
            held = storable(to_resources(requested)), pod_accelerators(pod, requested)
            known = self._sizings[controller] = _Sizing(pod, *held, self._traits_id(traits), traits.finishes)
        return known

    def _pod(self, pod: objects.Pod, gone: bool) -> Sighting[ObservedPod]:
        metadata, spec = pod.metadata, pod.spec
        controller = controller_of(metadata)
        size = _PROVISIONED.fullmatch(metadata.annotations.capacity_provisioned)
        signs = (size, spec.node_name.startswith("fargate-"), spec.scheduler_name == "fargate-scheduler")
        sizing = self._sizing(as_any_replica(pod), controller)
        facts = ObservedPod(
            namespace=metadata.namespace or "default",
            name=metadata.name,
            node_name=spec.node_name,
            controller=controller,
            presumed_workload=presumed_workload(metadata, controller),
            labels=self._lasting_labels(metadata),
            requests=sizing.requests,
            looks_like_fargate=any(signs),
            provisioned=(round(float(size[1]) * 1000), round(float(size[2]) * 1024)) if size else (0, 0),
            traits_id=sizing.traits_id,
            claims=_claims(pod),
            accelerators=sizing.accelerators,
            finishes=sizing.finishes or pod.status.phase == "Succeeded",
        )
        finished = pod.status.phase in _FINISHED
        finished_s = _finish_s(pod.status) if finished else None
        deleting_s = _seconds(metadata.deletion_timestamp)
        return Sighting(facts, _seconds(_scheduled(pod)), deleting_s, finished, finished_s, gone)

    def _usage(self, metrics: objects.PodMetrics) -> None:
        if metrics.containers:
            key = (metrics.metadata.namespace or "default", metrics.metadata.name)
            by_container, pod_cpu, pod_memory = {}, 0, 0
            for one in metrics.containers:
                cpu, memory = billionths(one.usage.get("cpu")), billionths(one.usage.get("memory"))
                by_container[one.name] = _usage(cpu, memory)
                pod_cpu, pod_memory = pod_cpu + cpu, pod_memory + memory
            self.observation.usage[key] = _usage(pod_cpu, pod_memory)
            self.observation.container_usage[key] = by_container
