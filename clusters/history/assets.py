"""Working out what an observation changes about a cluster's volumes and load balancers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from clusters.asset_records import (
    BalancerFacts,
    Front,
    Known,
    KnownAttributesClass,
    KnownBinding,
    KnownClaim,
    KnownClass,
    KnownFront,
    KnownVolume,
    OtherClaim,
    Provisioned,
    VolumeFacts,
)
from clusters.history import runs
from clusters.history.owners import Owners
from clusters.history.partial_snapshots import PartialSnapshots
from clusters.history.run_times import Interval, Run, RunChanges
from clusters.kube import load_balancers, volumes
from clusters.kube.objects import ASSET_KINDS, BINDING_KINDS
from clusters.models import BalancerRun, Cluster, KnownObject, VolumeRun
from clusters.observation import Observation, Sighting
from costboard.base import bulk

Kind = TypeVar("Kind")
_decode = msgspec.json.Decoder(tuple[Known, int | None, int | None]).decode


def kinds_read(cluster: Cluster, seen: Observation) -> list[str]:
    """`Cluster.asset_kinds`, once the observation is taken in."""
    if seen.refused is not None:
        return [kind for kind in ASSET_KINDS if kind not in seen.refused]
    return [kind for kind in ASSET_KINDS if kind in seen.listed or kind in cluster.asset_kinds]


def known(cluster: Cluster) -> Iterator[Known]:
    return (_decode(data)[0] for data in KnownObject.objects.filter(cluster=cluster).values_list("data", flat=True))


def claimed_twice(cluster: Cluster) -> set[str]:
    """The ids of EBS volumes that are bound to several claims."""
    bound = Counter(one.volume_id for one in known(cluster) if isinstance(one, KnownVolume) and one.phase == "Bound")
    return {volume_id for volume_id, claims in bound.items() if volume_id and claims > 1}


def _advance(stored: list[Run[Any]], sightings: dict[str, Sighting[Any]], interval: Interval) -> RunChanges[Any]:
    changes = RunChanges({run.uid: run for run in stored})
    for run in stored:
        # What is being deleted is taken apart first, which is no change worth a run of its own.
        if (last := sightings.get(run.uid)) is None or last.gone:
            sightings[run.uid] = Sighting(run.facts, deleting_s=last and last.deleting_s, gone=True)
    for uid, sighting in sightings.items():
        changes.see(uid, sighting, interval)
    return changes


class AssetChanges:
    """A cluster's volumes and load balancers as they stand after an observation."""

    def __init__(
        self, cluster: Cluster, seen: Observation, owners: Owners, partial: PartialSnapshots, region: str
    ) -> None:
        self._cluster, self._owners, self._region = cluster, owners, region
        self.kinds, abandoned, interval = kinds_read(cluster, seen), partial.abandoned(seen), partial.plain
        self._still_read = set(self.kinds) - abandoned
        self.volumes: RunChanges[VolumeFacts] = RunChanges({})
        self.balancers: RunChanges[BalancerFacts] = RunChanges({})
        self._stored: dict[str, Sighting[Known]] = {}
        self._now: dict[str, Sighting[Known]] = {}
        news = seen.assets or seen.listed.intersection(ASSET_KINDS) or owners.relabelled_namespaces or abandoned
        if not news and (region, self.kinds) == (cluster.region, cluster.asset_kinds):
            return
        rows = KnownObject.objects.filter(cluster=cluster).values_list("uid", "data")
        self._stored = {uid: Sighting(*_decode(data)) for uid, data in rows}
        missing = {
            uid: one._replace(gone=True)
            for uid, one in self._stored.items()
            if uid not in seen.assets and uid not in seen.unread and seen.covers(one.facts.KIND, one.facts.namespace)
        }
        self._now = self._stored | missing | seen.assets
        self.volumes = _advance(runs.volumes_during(cluster.id, *runs.OPEN), self._volumes(), interval)
        self.balancers = _advance(runs.balancers_during(cluster.id, *runs.OPEN), self._balancers(), interval)

    def _all(self, kind: type[Kind]) -> list[tuple[str, Sighting[Kind]]]:
        """Those that are gone come first, so that one made again under the same name takes their place."""
        found: dict[str, Any] = {uid: one for uid, one in self._now.items() if isinstance(one.facts, kind)}
        return [(uid, found[uid]) for uid in sorted(found, key=lambda uid: (not found[uid].gone, uid))]

    def _bring_volumes_up_to_date(self) -> None:
        classes = {one.facts.name: one.facts for _, one in self._all(KnownClass)}
        attributes = {one.facts.name: one.facts for _, one in self._all(KnownAttributesClass)}
        for uid, one in self._all(KnownVolume):
            earlier: Any = self._stored[uid].facts if uid in self._stored else None
            volume = volumes.as_made(one.facts, earlier, classes.get(one.facts.storage_class))
            volume = volumes.as_modified(volume, earlier, attributes.get(volume.attributes_class))
            self._now[uid] = Sighting(volume, *one[1:])

    def _disk(
        self, alike: list[Sighting[KnownVolume]], claims: dict[str, KnownClaim], of_runs: dict[str, tuple[int, int]]
    ) -> Sighting[VolumeFacts]:
        """One disk from all of its PersistentVolumes, of which a restore or sharing it leaves several."""

        def holder(claim: str) -> tuple[int, int]:
            namespace, _, name = claim.partition("/")
            labels = claims[claim].labels if claim in claims else ()
            return of_runs.get(claim) or self._owners.identify_object(KnownClaim.KIND, namespace, name, labels)

        last = max(reversed(alike), key=lambda one: (not one.gone, one.facts.phase == "Bound"))
        volume, present = last.facts, [one.facts for one in alike if not one.gone] or [last.facts]
        has, assumed = Provisioned(), ""
        if volume.driver == volumes.EBS:  # a copy that was written by hand often has no class
            has, assumed = min(map(volumes.provisioned, [volume, *present]), key=lambda told: bool(told[1]))
            has = has._replace(type=has.type or volumes.ASSUMED_TYPE)
        # A volume that came and went between two snapshots is last seen released, but was its claim's until then.
        held = volume.claim and (last.gone or volume.phase == "Bound")
        workload_id, label_set_id = holder(volume.claim) if held else (None, None)
        bound = {one.claim for one in present if one.phase == "Bound"} - {volume.claim, ""}
        others = [OtherClaim(claim, *holder(claim)) for claim in sorted(bound)]
        facts = VolumeFacts(
            name=volume.name,
            region=self._region,
            driver=volume.driver,
            volume_id=volume.volume_id,
            storage_class=volume.storage_class,
            gib=max(one.gib for one in present),
            **has._asdict(),
            assumed=assumed,
            claim=volume.claim,
            phase=volume.phase,
            workload_id=workload_id,
            label_set_id=label_set_id,
            other_claims_json=msgspec.json.encode(others).decode() if others else "",
            unread=volume.KIND not in self._still_read,
            zone=max(one.zone for one in present),
            zone_id=max(one.zone_id for one in present),
            availability_zone=max(one.availability_zone for one in present),
        )
        return Sighting(facts, *last[1:])

    def _volumes(self) -> dict[str, Sighting[VolumeFacts]]:
        self._bring_volumes_up_to_date()
        claims = {f"{one.facts.namespace}/{one.facts.name}": one.facts for _, one in self._all(KnownClaim)}
        by_disk = defaultdict(list)
        for uid, one in self._all(KnownVolume):
            by_disk[one.facts.volume_id or uid].append(one)
        of_runs = self._owners.identify_claims(one for _, one in self._all(KnownClaim))
        return {disk: self._disk(alike, claims, of_runs) for disk, alike in by_disk.items()}

    def _fronts(self, owning: Iterable[KnownFront], routing: load_balancers.Routing) -> Iterator[Front]:
        for one in owning:
            kind = BINDING_KINDS[0] if isinstance(one, KnownBinding) else one.KIND
            ids = self._owners.identify_object(kind, one.namespace, one.name, one.labels)
            for namespace, selectors in routing.selectors(one).items():
                yield Front(one.KIND, namespace, one.name, *ids, tuple(sorted(selectors)))

    def _balancers(self) -> dict[str, Sighting[BalancerFacts]]:
        routing = load_balancers.Routing((one.facts for one in self._now.values() if not one.gone), self.kinds)
        by_name: dict[str, dict[KnownFront, Sighting[Any]]] = defaultdict(dict)
        for one in sorted(self._now.values(), key=lambda one: not one.gone):
            if isinstance(one.facts, KnownFront) and (name := routing.balancer_of(one.facts)):
                by_name[name][one.facts] = one
        found = {}
        for name, shown in by_name.items():
            if owning := load_balancers.owners_of(shown):
                left = [front for front in owning if not shown[front].gone]
                fronts = msgspec.json.encode(sorted(self._fronts(left or owning, routing))).decode()
                unread = owning[0].KIND not in self._still_read
                facts = BalancerFacts(
                    name, load_balancers.region_of(name) or self._region, owning[0].type, fronts, unread
                )
                began_s = min((shown[front].began_s or 0 for front in owning), default=0) or None
                ends_s = [shown[front].deleting_s or 0 for front in left or owning]
                found[name] = Sighting(facts, began_s, max(ends_s) if all(ends_s) else None, gone=not left)
        return found

    @property
    def shared_ids(self) -> set[int]:
        """The workloads and label sets that new runs refer to."""
        added: list[Run[Any]] = [*self.volumes.added, *self.balancers.added]
        return {shared_id for run in added for holder in run.facts.holders for shared_id in holder}

    def save(self) -> None:
        cluster_id = self._cluster.id
        runs.write(VolumeRun, self._cluster, self.volumes)
        runs.write(BalancerRun, self._cluster, self.balancers)
        kept = {uid: one for uid, one in self._now.items() if not one.gone}
        changed = (
            (cluster_id, uid, msgspec.json.encode(one[:3]).decode())
            for uid, one in kept.items()
            if self._stored.get(uid) != one
        )
        bulk.insert(KnownObject, ("cluster_id", "uid", "data"), changed, replace=("data",))
        bulk.delete(KnownObject, ("cluster_id", "uid"), ((cluster_id, uid) for uid in self._stored.keys() - kept))
