"""Following pods to their workloads and their labels."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import msgspec

from clusters.asset_records import KnownClaim
from clusters.history.formats import decode_owner, encode_owner
from clusters.history.one_offs import Grouped, Launch, OneOffs
from clusters.kube.run_names import is_kind_of_a_run, is_lasting_kind
from clusters.models import Cluster, KnownOwner, LabelSet, PodRun, Workload
from clusters.observation import Observation, Sighting
from clusters.records import PER_RUN, Labels, ObservedPod, OneOff, Owner, PodFacts, Reference
from costboard.base import bulk
from costboard.base.digest import content_id, id_parts

_WORKLOAD_ID = ("namespace", "kind", "name")
_LABEL_SET_ID = ("pod", "workload", "namespace")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class _Identity(NamedTuple):
    namespace: str
    kind: str
    name: str


class _LabelSet(NamedTuple):
    pod: Labels
    workload: Labels
    namespace: Labels


class PodIdentity(NamedTuple):
    workload_id: int
    label_set_id: int
    one_off: str = ""
    run_id: int | None = None


_known = bulk.prepared(lambda cluster_id: KnownOwner.objects.filter(cluster=cluster_id).values_list("uid", "data"))


class Owners:
    """A cluster's namespaces and owners as they stand after an observation."""

    def __init__(self, cluster: Cluster, seen: Observation) -> None:
        self._cluster, self._at_s = cluster, seen.at_s
        self._stored = {uid: decode_owner(data) for uid, data in _known(cluster.id)}
        missing = {
            uid: owner._replace(gone=True)
            for uid, owner in self._stored.items()
            if uid not in seen.owners
            and uid not in seen.unread
            and seen.covers(owner.kind, owner.namespace or owner.name)
        }
        self._now = self._stored | missing | seen.owners
        self._add_owning_pods(seen)
        namespaces = (owner for owner in self._now.values() if owner.kind == "Namespace")
        self._namespaces = {owner.name: owner.labels for owner in sorted(namespaces, key=lambda o: not o.gone)}
        self._resolved: dict[tuple[object, ...], tuple[int, int]] = {}
        self._workload_ids: dict[_Identity, int] = {}
        self._label_set_ids: dict[_LabelSet, int] = {}
        self._workloads: dict[int, _Identity] = {}
        self._label_sets: dict[int, _LabelSet] = {}
        self._one_offs = OneOffs(cluster, seen.at_s)
        self._grouped = self._one_offs.group(dict(self._launches(seen)))

    def _add_owning_pods(self, seen: Observation) -> None:
        """A pod that controls others, as a Spark driver does, is a link in their chains for as long as they run."""
        controllers = {pod.facts.controller for pod in seen.pods.values()} | {
            o.controller for o in seen.owners.values()
        }
        wanted = {one.uid for one in controllers if one and one.kind == "Pod"}
        for uid in wanted & seen.pods.keys():
            pod = seen.pods[uid].facts
            above = Reference(pod.controller.uid if pod.controller else "", *pod.presumed_workload)
            self._now[uid] = Owner("Pod", pod.namespace, pod.name, pod.labels, above, gone=True)
        if not (unseen := wanted - seen.pods.keys()):
            return
        running = PodRun.objects.filter(cluster=self._cluster, end_s=None).select_related("workload", "label_set")
        for run in bulk.among(running, "uid", unseen):
            own = OneOff.decode(run.one_off) if run.one_off else OneOff(run.workload.kind, run.workload.name, (), ())
            above = Reference(run.controller_uid, own.kind, own.name)
            labels = tuple(sorted((run.label_set.pod | dict(own.pod_labels)).items()))
            self._now[run.uid] = Owner("Pod", run.workload.namespace, run.name, labels, above, gone=True)

    def _launches(self, seen: Observation) -> Iterator[tuple[str, Launch]]:
        """By UID, the pods that may be of one-off runs."""
        kinds = {pod.facts.presumed_workload[0] for pod in seen.pods.values()}
        likely = {kind for kind in kinds if kind == "Pod" or is_kind_of_a_run(kind)}
        for uid, sighting in seen.pods.items():
            pod, began_s = sighting.facts, sighting.began_s or seen.at_s
            if pod.finishes or (pod.controller and pod.presumed_workload[0] in likely):
                controller_uid = pod.controller.uid if pod.controller else ""
                top, inherited = self._top(controller_uid, _Identity(pod.namespace, *pod.presumed_workload), ())
                if not is_lasting_kind(top.kind):
                    yield uid, Launch(*top, pod.labels, inherited, began_s)

    def identify(self, uid: str, pod: ObservedPod) -> PodIdentity:
        controller_uid = pod.controller.uid if pod.controller else ""
        grouped = self._grouped.get(uid)
        run_id = grouped and content_id(self._cluster.id, self._top_uid(controller_uid or uid))
        if grouped and grouped.one_off:
            return PodIdentity(*self._ids_of_group(pod.namespace, grouped), _json(grouped.one_off), run_id)
        identity = _Identity(pod.namespace, *pod.presumed_workload)
        return PodIdentity(*self._ids(controller_uid, identity, pod.labels, ()), "", run_id)

    def _top_uid(self, uid: str) -> str:
        if not (chain := self._chain(uid)):
            return uid
        uid, top = chain.popitem()
        return (top.controller and top.controller.uid) or uid

    def _ids_of_group(self, namespace: str, grouped: Grouped) -> tuple[int, int]:
        return self._ids("", _Identity(namespace, grouped.kind, grouped.name), grouped.own, grouped.inherited)

    def identify_claims(self, claims: Iterable[Sighting[KnownClaim]]) -> dict[str, tuple[int, int]]:
        """By NAMESPACE/NAME, those that were made for one run. They are grouped as its pods are."""
        launches = {
            f"{claim.namespace}/{claim.name}": Launch(
                claim.namespace, claim.KIND, claim.name, (), claim.labels, began_s or self._at_s, claim.made_for
            )
            for claim, began_s, *_ in claims
            if claim.made_for
        }
        grouped = self._one_offs.group(launches)
        return {key: self._ids_of_group(launch.namespace, grouped[key]) for key, launch in launches.items()}

    def identify_object(self, kind: str, namespace: str, name: str, labels: Labels) -> tuple[int, int]:
        """The ids of the workload and label set of something that has a cost and no pods, such as a claim."""
        return self._ids("", _Identity(namespace, kind, name), (), labels)

    @property
    def relabelled_namespaces(self) -> bool:
        return any(o.kind == "Namespace" and self._stored.get(uid) != o for uid, o in self._now.items())

    @cached_property
    def touched(self) -> tuple[set[str], set[str]]:
        """The names of the namespaces that are new or changed, and the UIDs of such owners and of those below them."""
        changed = {uid: o for uid, o in self._now.items() if not o.gone and self._stored.get(uid) != o}
        above = {uid: owner.controller.uid for uid, owner in self._now.items() if owner.controller} if changed else {}
        uids = set(changed)
        while below := {uid for uid, controller_uid in above.items() if controller_uid in uids} - uids:
            uids |= below
        return {owner.name for owner in changed.values() if owner.kind == "Namespace"}, uids

    def refreshed(self, pods: dict[str, PodFacts]) -> dict[str, PodFacts]:
        """Those of the pods whose workload or labels changed through an owner or a namespace."""
        namespaces, owners = self.touched
        if not owners:
            return {}
        workloads = Workload.objects.values_list("id", *_Identity._fields)
        for workload_id, *identity in bulk.among(workloads, "id", {pod.workload_id for pod in pods.values()}):
            self._workloads[workload_id] = _Identity(*identity)
        affected = {
            uid: pod
            for uid, pod in pods.items()
            if pod.controller_uid in owners or self._workloads[pod.workload_id].namespace in namespaces
        }
        for stored in LabelSet.objects.in_bulk({pod.label_set_id for pod in affected.values()}).values():
            parts = (stored.pod, stored.workload, stored.namespace)
            self._label_sets[stored.id] = _LabelSet(*(tuple(sorted(part.items())) for part in parts))
        changed = {}
        for uid, pod in affected.items():
            labels = self._label_sets[pod.label_set_id]
            workload = self._workloads[pod.workload_id]
            now, inherited = self._top(pod.controller_uid, workload, labels.workload)
            if pod.one_off:  # which keeps its group, and does without the same labels
                before = dict(labels.workload)
                now, inherited = workload, tuple((k, PER_RUN if before.get(k) == PER_RUN else v) for k, v in inherited)
            workload_id, label_set_id = self._ids("", now, labels.pod, inherited)
            if (workload_id, label_set_id) != (pod.workload_id, pod.label_set_id):
                changed[uid] = pod._replace(workload_id=workload_id, label_set_id=label_set_id)
        return changed

    def _chain(self, uid: str) -> dict[str, Owner]:
        """The known owners from `uid` upwards."""
        chain: dict[str, Owner] = {}
        while uid not in chain and (owner := self._now.get(uid)):
            chain[uid] = owner
            uid = owner.controller.uid if owner.controller else ""
        return chain

    def _top(self, controller_uid: str, identity: _Identity, inherited: Labels) -> tuple[_Identity, Labels]:
        """The topmost owner and its labels. Those that are given stand if no owner is known."""
        if not (chain := self._chain(controller_uid)):
            return identity, inherited
        top = chain.popitem()[1]
        named = top.controller or top
        return _Identity(identity.namespace, named.kind, named.name), top.labels

    def _ids(self, controller_uid: str, identity: _Identity, own: Labels, inherited: Labels) -> tuple[int, int]:
        identity, inherited = self._top(controller_uid, identity, inherited)
        if (key := (identity, own, inherited)) not in self._resolved:
            labels = _LabelSet(own, inherited, self._namespaces.get(identity.namespace, ()))
            self._resolved[key] = self._content_ids(identity, labels)
        return self._resolved[key]

    def _content_ids(self, identity: _Identity, labels: _LabelSet) -> tuple[int, int]:
        if identity not in self._workload_ids:
            self._workload_ids[identity] = content_id(self._cluster.id, *id_parts(identity, _WORKLOAD_ID))
        if labels not in self._label_set_ids:
            self._label_set_ids[labels] = content_id(*id_parts(labels, _LABEL_SET_ID))
        return self._workload_ids[identity], self._label_set_ids[labels]

    def save_shared(self, added: Iterable[PodFacts], other_ids: set[int]) -> None:
        """Store what new runs refer to. After those runs, SQLite would search all of them for each row."""
        cluster_id = self._cluster.id
        wanted = other_ids | {shared_id for pod in added for shared_id in (pod.workload_id, pod.label_set_id)}
        workloads = ((i, cluster_id, *identity) for identity, i in self._workload_ids.items() if i in wanted)
        bulk.insert(Workload, ("id", "cluster_id", *_Identity._fields), workloads, replace=())
        label_sets = ((i, *(_json(dict(p)) for p in parts)) for parts, i in self._label_set_ids.items() if i in wanted)
        bulk.insert(LabelSet, ("id", *_LabelSet._fields), label_sets, replace=())

    def save(self, controller_uids: Iterable[str]) -> None:
        """A deleted owner is kept for as long as the controller of a running pod leads to it."""
        self._one_offs.save()
        cluster_id = self._cluster.id
        any_gone = any(owner.gone for owner in self._now.values())
        needed = {uid for start in controller_uids for uid in self._chain(start)} if any_gone else set()
        kept = {uid: owner for uid, owner in self._now.items() if not owner.gone or uid in needed}
        changed = (
            (cluster_id, uid, encode_owner(owner)) for uid, owner in kept.items() if self._stored.get(uid) != owner
        )
        bulk.insert(KnownOwner, ("cluster_id", "uid", "data"), changed, replace=("data",))
        bulk.delete(KnownOwner, ("cluster_id", "uid"), ((cluster_id, uid) for uid in self._stored.keys() - kept))
