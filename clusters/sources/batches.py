"""What a collector and the server say to each other. A batch is one observation, as gzipped JSON.

Batches form a chain. The server stores one only if it follows on from the server's position, and its id is then the new
position. So one that is sent twice counts once, and neither two collectors nor a restored server can skip a change.
"""

import re
from typing import Annotated, TypedDict, TypeVar

import msgspec
from msgspec import Meta, Struct

from clusters.asset_records import Known
from clusters.kube import policies
from clusters.kube.objects import KINDS
from clusters.kube.pod_specs import MOST, amounts
from clusters.kube.policies import AnyPolicy, KarpenterObject
from clusters.observation import Observation, Sighting
from clusters.records import NodeFacts, NodeTraits, ObservedPod, Owner, Pending, PodTraits, Resources, Usage
from clusters.sources.reading import Cursors
from costboard.base.digest import content_id
from costboard.base.errors import UserError

PROTOCOL = 1  # raise it when a server would misread, or refuse, what a collector of another release sends
MAX_BYTES = 2**28  # unpacked. The first batch of 150,000 pods is about 100 MB
MAX_NOTE = 4000  # characters, of a note or an error

_NUL = re.compile(rb"(?<!\\)(?:\\\\)*\\u0000")
_Short = Annotated[str, Meta(max_length=300)]
_Traits = TypeVar("_Traits", PodTraits, NodeTraits)


class PositionJson(TypedDict):
    """Where a cluster's history ends. It tells no name, size or cost."""

    position: Annotated[str, Meta(description="What the next batch must follow on from.", examples=["5f0c1e9a"])]
    versions: Annotated[dict[str, int], Meta(description="The resource version reached, by kind.")]
    latest_s: Annotated[int | None, Meta(description="The time of the latest snapshot, in seconds since 1970.")]
    sampled_s: Annotated[int | None, Meta(description="That of the latest sample of usage.")]
    now_s: Annotated[float, Meta(description="The server's clock, by which batches are dated.")]
    every_s: Annotated[int, Meta(description="How often to read the cluster.")]


class _PodUsage(Struct, array_like=True, gc=False):
    """Usage is most of what a quiet cluster sends, so a pod's own is given by how it differs from its containers'."""

    namespace: str
    name: str
    containers: dict[str, Usage]
    rounding: Usage


class Batch(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Most fields are those of `Observation` and `Cursors`. Its time is given beside it, by the server's clock."""

    id: Annotated[str, Meta(pattern="^[0-9a-f]{8,32}$")]
    cluster_uid: _Short
    versions: dict[str, Annotated[int, Meta(ge=0)]]
    unread: dict[str, dict[str, str]] = {}
    duration_ms: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    server_version: _Short = ""
    issuer: _Short = ""  # this and the next let the server find the cluster in AWS
    arn: _Short = ""
    replayed: bool = False
    interrupted: bool = False
    listed: set[str] = set()
    refused: list[str] = []
    notes: Annotated[list[Annotated[str, Meta(max_length=MAX_NOTE)]], Meta(max_length=20)] = []
    nodes: dict[str, Sighting[NodeFacts]] = {}
    pods: dict[str, Sighting[ObservedPod]] = {}
    pending: dict[str, Pending] = {}
    owners: dict[str, Owner] = {}
    assets: dict[str, Sighting[Known]] = {}
    policies: dict[str, list[AnyPolicy]] = {}
    traits: list[msgspec.Raw] = []  # without their ids: all clusters share those, so the server works them out
    usage: list[_PodUsage] = []


_AS_SEEN = ("server_version", "replayed", "interrupted", "listed", "nodes", "pods", "pending", "owners", "assets")


def _total(containers: dict[str, Usage]) -> Usage:
    parts = containers.values()
    return Usage(sum(one.cpu_millicores for one in parts), sum(one.memory_bytes for one in parts))


def _pod_usage(pod: tuple[str, str], used: Usage, containers: dict[str, Usage]) -> _PodUsage:
    cpu, memory = _total(containers)
    return _PodUsage(*pod, containers, Usage(used.cpu_millicores - cpu, used.memory_bytes - memory))


def _without_annotations(policy: AnyPolicy) -> AnyPolicy:
    """A NodePool is kept with its whole spec, in which the annotations for its nodes can hold anything."""
    match policy:
        case KarpenterObject(spec={"template": {"metadata": {"annotations": dict(given)} as metadata} as template}):
            kept = {key: value for key, value in given.items() if key.startswith("karpenter.sh/")}
            template = {**template, "metadata": {**metadata, "annotations": kept}}
            return msgspec.structs.replace(policy, spec=policy.spec | {"template": template})
    return policy


def to_batch(batch_id: str, seen: Observation, cursors: Cursors) -> Batch:
    return Batch(
        id=batch_id,
        cluster_uid=cursors.cluster_uid,
        versions=cursors.versions,
        unread=cursors.unread,
        refused=seen.refused or [],
        notes=[note[:MAX_NOTE] for note in seen.notes],
        policies={kind: list(map(_without_annotations, listed)) for kind, listed in seen.policies.items()},
        traits=list(map(msgspec.Raw, seen.traits.values())),
        usage=[_pod_usage(pod, used, seen.container_usage[pod]) for pod, used in seen.usage.items()],
        **{name: getattr(seen, name) for name in _AS_SEEN},
    )


def _malformed(cause: object) -> UserError:
    return UserError(f"The batch is malformed: {str(cause)[:300].rstrip('.')}.")


def decode(body: bytes) -> Batch:
    if b"\\u0000" in body and _NUL.search(body):
        raise _malformed("it holds a null character")
    try:
        return msgspec.json.decode(body, type=Batch)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _malformed(error) from None


def _check_amounts(given: Resources | Usage) -> None:
    if not all(0 <= amount <= most for amount, most in zip(given, MOST, strict=False)):
        raise _malformed("an amount is negative, or beyond any machine")


def _read_traits(seen: Observation, ids: set[int], shape: type[_Traits]) -> list[_Traits]:
    try:
        return [msgspec.json.decode(seen.traits[traits_id], type=shape) for traits_id in ids]
    except (KeyError, msgspec.DecodeError, UnicodeError):
        raise _malformed("the traits of a pod or a node are missing or wrong") from None


def _check(batch: Batch, seen: Observation) -> None:
    """For what the reader never makes, and the ledger could not bear."""
    kinds = {*batch.versions, *batch.unread, *batch.listed, *batch.refused}
    if kinds - KINDS.keys() or batch.policies.keys() - policies.KINDS.keys():
        raise _malformed("it names an unknown kind")
    for node, *_ in batch.nodes.values():
        _check_amounts(Resources(node.cpu_millicores, node.memory_bytes, node.gpus, node.ephemeral_bytes))
        _check_amounts(Usage(node.allocatable_cpu_millicores, node.allocatable_memory_bytes))
    for requests in {pod.facts.requests for pod in batch.pods.values()}:
        _check_amounts(requests)
    for pod, containers in seen.container_usage.items():
        for used in (seen.usage[pod], *containers.values()):
            _check_amounts(used)
    _read_traits(seen, {node.facts.traits_id for node in batch.nodes.values()}, NodeTraits)
    for traits in _read_traits(seen, {pod.facts.traits_id for pod in batch.pods.values()}, PodTraits):
        for container in traits.containers:
            for quantities in (container.limits | container.requests, container.in_force):
                amounts({**quantities}, "A container's resources")


def to_observation(batch: Batch, at_s: int) -> Observation:
    seen = Observation(
        at_s,
        policies=dict(batch.policies),
        traits={content_id(encoded): encoded for encoded in map(bytes, batch.traits)},
        unread={uid for uids in batch.unread.values() for uid in uids},
        refused=batch.refused,
        notes=batch.notes,
        **{name: getattr(batch, name) for name in _AS_SEEN},
    )
    for one in batch.usage:
        pod, (cpu, memory) = (one.namespace, one.name), _total(one.containers)
        seen.usage[pod] = Usage(cpu + one.rounding.cpu_millicores, memory + one.rounding.memory_bytes)
        seen.container_usage[pod] = one.containers
    _check(batch, seen)
    return seen
