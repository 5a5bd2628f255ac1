"""Working out what an observation changes about the runs, and storing that as a snapshot: all of it, or none."""

from collections import Counter
from collections.abc import Mapping

from django.db import transaction
from django.db.models import F, Q, QuerySet

from clusters.history import control_plane, duplicate_clusters, missing_kinds, pending_pods, policies, runs
from clusters.history.assets import AssetChanges
from clusters.history.capacity_types import as_stated
from clusters.history.owners import Owners, PodIdentity
from clusters.history.partial_snapshots import NODES, PODS, PartialSnapshots
from clusters.history.run_times import Interval, RunChanges
from clusters.models import Access, Cluster, NodeRun, PodRun, Snapshot, Stretch, Traits, Workload
from clusters.observation import Observation, Sighting
from clusters.records import FARGATE, NodeFacts, ObservedPod, PodFacts
from clusters.usage import samples
from costboard.base import bulk
from costboard.base.clock import MINUTE, rfc3339
from costboard.base.errors import OvertakenError, UserError
from costboard.base.words import count


def advance_nodes(cluster: Cluster, seen: Observation, partial: PartialSnapshots) -> RunChanges[NodeFacts]:
    stored = {run.uid: run for run in runs.nodes_during(cluster.id, *runs.OPEN)}
    missing = sorted(stored.keys() - seen.nodes.keys() - seen.unread) if NODES in seen.listed else []
    told = {uid: node._replace(facts=as_stated(cluster, node.facts)) for uid, node in seen.nodes.items()}
    sightings = told | {uid: Sighting(stored[uid].facts, gone=True) for uid in missing}
    # Names follow from addresses, which are used again. Two nodes never have one name at the same time.
    successors = {node.facts.name: node.began_s for node in sightings.values() if not node.gone}
    changes, interval = RunChanges(dict(stored)), partial.interval(NODES)
    for uid, node in sightings.items():
        changes.see(uid, node, interval, successors.get(node.facts.name) if node.gone else None)
    return changes


def _pod_facts(pod: ObservedPod, node: NodeFacts | None, identity: PodIdentity, region: str) -> PodFacts:
    on_fargate = node.manager == FARGATE if node else pod.looks_like_fargate
    return PodFacts(
        pod.name,
        identity.workload_id,
        identity.label_set_id,
        pod.controller.uid if pod.controller else "",
        pod.node_name,
        *pod.requests,
        on_fargate,
        *(pod.provisioned if on_fargate else (0, 0)),
        ((node and node.region) or region) if on_fargate else "",
        pod.traits_id,
        pod.claims,
        pod.accelerators,
        identity.one_off,
        identity.run_id,
    )


def _ends_of_nodes(
    cluster: Cluster, nodes: RunChanges[NodeFacts], names: set[str], running: set[str]
) -> Mapping[str, int]:
    """When the last node of each name ended: in this snapshot, or earlier if the name is not in use again."""
    ends = sorted((r.facts.name, r.end_s) for r in nodes.altered + nodes.added if r.last and r.end_s)
    earlier = NodeRun.objects.filter(cluster=cluster, name__in=names - running - dict(ends).keys()).order_by("end_s")
    return dict([*((name, end_s) for name, end_s in earlier.values_list("name", "end_s") if end_s), *ends])


def _concerned(cluster: Cluster, seen: Observation, nodes: RunChanges[NodeFacts], owners: Owners) -> QuerySet[PodRun]:
    """The open runs that the observation can change. Unless it lists the pods, those are few."""
    running = PodRun.objects.filter(cluster=cluster, end_s=None)
    steady = {run.facts.name for run in nodes.running.values()} - {r.facts.name for r in nodes.altered + nodes.added}
    namespaces, controllers = owners.touched
    if PODS in seen.listed or max(map(len, (seen.pods, steady, controllers))) > bulk.MOST_IN_A_QUERY:
        return running
    concerned = Q(uid__in=seen.pods) | ~Q(node_name__in=steady) | Q(controller_uid__in=controllers)
    return running.filter(concerned | Q(workload__namespace__in=namespaces) if namespaces else concerned)


def advance_pods(
    cluster: Cluster, seen: Observation, partial: PartialSnapshots, nodes: RunChanges[NodeFacts], owners: Owners
) -> RunChanges[PodFacts]:
    """The result's `running` lacks the runs that were not concerned."""
    stored = {run.uid: run for run in runs.read_pods(_concerned(cluster, seen, nodes, owners))}
    node_named = {run.facts.name: run.facts for run in [*nodes.altered, *nodes.added, *nodes.running.values()]}
    workloads = Workload.objects.filter(cluster=cluster).values_list("id", "namespace")
    namespace_of = dict(workloads if seen.namespaces or partial.covered else ())
    sightings, intervals, quiet = {}, {}, {}
    for uid, listed in seen.pods.items():
        node = node_named.get(listed.facts.node_name)
        facts = _pod_facts(listed.facts, node, owners.identify(uid, listed.facts), seen.region)
        sightings[uid], intervals[uid] = Sighting(facts, *listed[1:]), partial.interval(PODS, listed.facts.namespace)
    for uid in [uid for uid in stored if uid not in sightings]:
        facts = stored[uid].facts
        if uid not in seen.unread and seen.covers(PODS, namespace := namespace_of.get(facts.workload_id, "")):
            sightings[uid], intervals[uid] = Sighting(facts, gone=True), partial.interval(PODS, namespace)
        else:
            quiet[uid] = facts

    running = {run.facts.name for run in nodes.running.values()}
    in_use = {pod.node_name for pod in quiet.values()} | {pod.facts.node_name for pod in sightings.values()}
    node_ends, refreshed = _ends_of_nodes(cluster, nodes, in_use, running), owners.refreshed(quiet)
    for uid, facts in quiet.items():
        if uid in refreshed or facts.node_name in node_ends:
            sightings[uid] = Sighting(refreshed.get(uid, facts), deleting_s=stored[uid].deleting_s)
            intervals[uid] = partial.plain if uid in refreshed else partial.interval(NODES)

    changes, orphaned = RunChanges(dict(stored)), 0
    for uid, pod in sightings.items():
        limit_s, interval = node_ends.get(pod.facts.node_name), intervals[uid]
        on_a_later_node = limit_s is not None and uid not in stored and (pod.began_s or 0) > limit_s
        if pod.facts.node_name in running:  # the name is in use again, and a pod that is still there moved with it
            limit_s = None if on_a_later_node or not (pod.gone or pod.finished) else limit_s
        elif limit_s is not None and limit_s <= interval.previous_s and on_a_later_node:
            limit_s = None  # which is not in the input
        elif limit_s is not None:
            orphaned += uid in seen.pods and not (pod.gone or pod.finished or pod.deleting_s)
            if limit_s <= interval.previous_s and uid not in stored:
                continue
        changes.see(uid, pod, interval, limit_s, ends_when_finished=not pod.facts.on_fargate)
    if orphaned:
        seen.notes.append(f"{count(orphaned, 'pod')} still listed on nodes that are gone ended with those nodes.")
    return changes


GAP_AFTER_S = 5 * MINUTE


def _region(cluster: Cluster, seen: Observation, nodes: RunChanges[NodeFacts]) -> str:
    regions = Counter(run.facts.region for run in nodes.running.values() if run.facts.region)
    if cluster.access == Access.EKS:
        return cluster.region
    return regions.most_common(1)[0][0] if regions else seen.region or cluster.region


def record(cluster: Cluster, seen: Observation, duration_ms: int = 0) -> Snapshot:
    """`cluster` must have been read before `seen` was: a snapshot that came in between wins."""
    if cluster.latest_s is not None and seen.at_s < cluster.latest_s:
        raise UserError(
            f"This snapshot ({rfc3339(seen.at_s)}) is older than the latest of {cluster.name} "
            f"({rfc3339(cluster.latest_s)}). Snapshots must be added in order of time.",
            "at",
        )
    interval = Interval(cluster.first_s or seen.at_s, cluster.latest_s or seen.at_s, seen.at_s)
    owners = Owners(cluster, seen)
    partial = PartialSnapshots(interval, cluster.covered)
    nodes = advance_nodes(cluster, seen, partial)
    pods = advance_pods(cluster, seen, partial, nodes, owners)
    region = _region(cluster, seen, nodes)
    assets = AssetChanges(cluster, seen, owners, partial, region)
    control_plane_state = control_plane.after(cluster, seen)
    sampling = bool(seen.usage) and samples.sample_due(cluster, seen.at_s)

    with transaction.atomic():
        if not Cluster.objects.filter(id=cluster.id, revision=cluster.revision).update(
            revision=F("revision") + 1,
            system_uid=duplicate_clusters.system_uid(seen) or cluster.system_uid,
            first_s=interval.history_start_s,
            latest_s=seen.at_s,
            covered=partial.after(seen, assets.kinds),
            sampled_s=seen.at_s if sampling else cluster.sampled_s,
            asset_kinds=assets.kinds,
            control_plane=control_plane_state,
            cursors=cluster.identity if seen.cursors is None else seen.cursors,
        ):
            raise OvertakenError(f"Another snapshot of {cluster.name} was stored meanwhile. Try again.")
        # Apart, since the audit log compares these before and after each write.
        if (changed := Cluster.objects.filter(id=cluster.id).exclude(removed=False, region=region)).exists():
            changed.update(removed=False, region=region)
        duplicate_clusters.mark_duplicated(duplicate_clusters.system_uid(seen) or cluster.system_uid)
        new_traits = {r.facts.traits_id for r in nodes.added} | {r.facts.traits_id for r in pods.added}
        traits = ((i, text.decode()) for i, text in seen.traits.items() if i in new_traits)
        bulk.insert(Traits, ("id", "data"), traits, replace=())
        owners.save_shared((run.facts for run in pods.added), assets.shared_ids)
        runs.write(NodeRun, cluster, nodes)
        runs.write(PodRun, cluster, pods)
        running = PodRun.objects.filter(cluster=cluster, end_s=None)
        owners.save(running.values_list("controller_uid", flat=True).distinct())
        assets.save()
        pending_pods.save(cluster, seen)
        policies.save(cluster, seen)
        if seen.refused is None:
            cluster.asset_kinds = assets.kinds
            seen.notes += missing_kinds.file_notes(cluster, seen.listed)
        samples.carry_forward(cluster, seen.at_s)
        if seen.usage:
            samples.add_sample(cluster, seen)
        if seen.at_s - interval.previous_s > (0 if seen.interrupted else GAP_AFTER_S) and not seen.replayed:
            cluster.extend_stretch(Stretch.Kind.GAP, interval.previous_s, seen.at_s)
        fees_since_s = control_plane.record(cluster, control_plane_state, interval)
        repeated = cluster.snapshots.filter(at_s=seen.at_s, error="").first()
        snapshot = repeated or Snapshot(cluster=cluster, at_s=seen.at_s)
        snapshot.since_s = min(partial.since_s(seen), fees_since_s, snapshot.since_s or seen.at_s)
        snapshot.revision = cluster.revision + 1
        snapshot.nodes, snapshot.pods, snapshot.notes = len(nodes.running), running.count(), seen.notes
        snapshot.duration_ms, snapshot.replayed = duration_ms, seen.replayed
        snapshot.save()
    cluster.refresh_from_db()
    return snapshot
