"""A cluster's policies as they were last listed. They have no history."""

from collections.abc import Collection

import msgspec
from django.db.models import QuerySet

from clusters.kube.policies import AnyPolicy
from clusters.models import Cluster, PolicyList
from clusters.observation import POLICIES_EVERY_S, Observation

_KNOWN_FOR_S = 3 * POLICIES_EVERY_S  # before the latest snapshot
_decode = msgspec.json.Decoder(list[AnyPolicy]).decode


def _recent(cluster: Cluster) -> QuerySet[PolicyList]:
    return PolicyList.objects.filter(cluster=cluster, at_s__gte=(cluster.latest_s or 0) - _KNOWN_FOR_S)


def is_known(cluster: Cluster, kind: str) -> bool:
    return _recent(cluster).filter(kind=kind).exists()


def read(cluster: Cluster, kinds: Collection[str]) -> dict[str, list[AnyPolicy]]:
    """By kind. One that recent snapshots have not listed is absent."""
    return {kind: _decode(data) for kind, data in _recent(cluster).filter(kind__in=kinds).values_list("kind", "data")}


def save(cluster: Cluster, seen: Observation) -> None:
    earlier = read(cluster, seen.policies) if seen.namespaces and seen.policies else {}
    for kind, listed in seen.policies.items():
        kept = [one for one in earlier.get(kind, ()) if one.namespace not in {"", *seen.namespaces}]
        fields = {"at_s": seen.at_s, "data": msgspec.json.encode([*kept, *listed]).decode()}
        PolicyList.objects.update_or_create(cluster=cluster, kind=kind, defaults=fields)
