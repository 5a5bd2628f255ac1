"""Stored comparisons: asking for one, knowing when one is out of date, and working out those that wait."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
from django.db.models import F, Q

from clusters.models import Cluster
from costboard.advice import cache
from costboard.advice.comparison.parameters import USUAL, ComparisonQuestion, question_of
from costboard.advice.comparison.result import METHOD, Replay
from costboard.advice.tables import PEAKS_ONLY, Comparison, ReplayedDay
from costboard.base.clock import DAY, HOUR, MINUTE, now_s
from costboard.base.errors import UserError
from costboard.ledger.build import bring_up

KEPT_FRESH_S = 15 * MINUTE  # after it was last looked at; the usual question always is
KEPT_S = 7 * DAY
MOST_PER_CLUSTER = 20
_decode = msgspec.json.Decoder(Replay).decode


class _Tried(msgspec.Struct):
    """The one field of a stored `Replay` that the next needs."""

    tried: list[int] = []


_decode_tried = msgspec.json.Decoder(_Tried).decode


class StoredComparison(NamedTuple):
    id: int
    question: ComparisonQuestion
    replay: Replay | None
    error: str
    computed_s: int | None
    outdated: str  # why, in a sentence
    due: bool  # a worker has it, or will
    turn: int


def _is_due(row: Comparison, cluster: Cluster, inputs: int) -> bool:
    """A cluster that is watched is compared every hour, and more often while its history is short."""
    first_s, latest_s = cluster.history
    stale = cache.staleness(row, cluster, inputs)
    if not stale or stale.outdated:
        return True
    if stale.age_s < min(HOUR, max(5 * MINUTE, (latest_s - first_s) // 4)):
        return False
    try:
        return stale.behind or row.start_s != question_of(row.parameters).window(cluster).start_s
    except UserError:
        return False


def _due(clusters: list[Cluster]) -> list[Comparison]:
    """Those never worked out come first. The usual question of a cluster may have no row yet."""
    by_id, inputs = {cluster.id: cluster for cluster in clusters}, cache.input_digests(clusters, METHOD)
    wanted = Q(question=USUAL.id) | Q(asked_s__gt=now_s() - KEPT_FRESH_S) | Q(computed_s=None)
    rows = list(Comparison.objects.filter(wanted, cluster__in=list(by_id)).defer("data").order_by("-asked_s"))
    have = {row.cluster_id for row in rows if row.question == USUAL.id}
    rows += [Comparison(cluster_id=i, question=USUAL.id, parameters={}) for i in by_id.keys() - have]
    due = (row for row in rows if _is_due(row, by_id[row.cluster_id], inputs[row.cluster_id]))
    return sorted(due, key=lambda row: row.computed_s is not None)


def waiting() -> list[int]:
    """The clusters that have a comparison to work out, and whose ledger is built."""
    return sorted({row.cluster_id for row in _due(cache.clusters_with_built_ledger())})


def refresh(cluster: Cluster, progress: Callable[[int], None] | None = None) -> None:
    """Work out what is due. A question that cannot be answered keeps its error, and is not tried again at once."""
    for row in _due([cluster]) if cluster.latest_s else ():
        try:
            work_out(cluster, question_of(row.parameters), progress)
        except UserError:
            continue
        except Cluster.DoesNotExist:
            return


def work_out(
    cluster: Cluster, question: ComparisonQuestion, progress: Callable[[int], None] | None = None
) -> StoredComparison:
    """Compute now, and store the result for the pages."""
    from costboard.advice.comparison.compute import compute

    bring_up(cluster)
    inputs, row = cache.input_digests([cluster], METHOD)[cluster.id], _row(cluster, question)
    ReplayedDay.objects.filter(cluster=cluster, start_s__lt=cluster.hours_from_s).delete()  # no window may reach them
    mine = Comparison.objects.filter(id=row.id)
    data = error = ""
    start_s = None
    try:
        start_s = question.window(cluster).start_s
        replay = compute(cluster, question, progress, _decode_tried(row.data).tried if row.data else ())
        data = msgspec.json.encode(replay).decode()
    except UserError as refusal:
        error = str(refusal)
        raise
    finally:
        if data or error:
            state = {"grounding": inputs, "cluster_revision": cluster.revision, "start_s": start_s}
            mine.update(data=data, error=error, method=METHOD, computed_s=now_s(), turn=F("turn") + 1, **state)
    return StoredComparison(row.id, question, replay, "", now_s(), "", False, row.turn + 1)


def _row(cluster: Cluster, question: ComparisonQuestion) -> Comparison:
    defaults = {"parameters": question.parameters, "choices": question.choices_id, "asked_s": now_s()}
    row, created = Comparison.objects.get_or_create(cluster=cluster, question=question.id, defaults=defaults)
    if created:
        _tidy(cluster)
    return row


def _tidy(cluster: Cluster) -> None:
    rows = Comparison.objects.filter(cluster=cluster)
    others = rows.exclude(question=USUAL.id)
    recent = others.filter(asked_s__gt=now_s() - KEPT_S).order_by("-asked_s", "-id")[:MOST_PER_CLUSTER]
    others.exclude(id__in=list(recent.values_list("id", flat=True))).delete()
    asked = [USUAL, *map(question_of, rows.values_list("parameters", flat=True))]
    in_use = {one.choices_id for question in asked for one in (question, question.as_baseline)}
    ReplayedDay.objects.filter(cluster=cluster).exclude(choices__in={PEAKS_ONLY, *in_use}).delete()


def ask(cluster: Cluster, question: ComparisonQuestion = USUAL) -> StoredComparison:
    """What is stored, at once. If that is nothing or out of date, `waiting` now lists the cluster."""
    row, inputs = _row(cluster, question), cache.input_digests([cluster], METHOD)[cluster.id]
    if now_s() - row.asked_s > KEPT_FRESH_S // 3:
        Comparison.objects.filter(id=row.id).update(asked_s=now_s())
    replay = _decode(row.data) if row.data and row.method == METHOD else None
    stale = cache.staleness(row, cluster, inputs)
    outdated, due = stale.outdated if stale else "", _is_due(row, cluster, inputs)
    error = "" if outdated else row.error
    return StoredComparison(row.id, question, replay, error, row.computed_s, outdated, due, row.turn)


def teams_changed(stored: StoredComparison) -> StoredComparison:
    """For a reader who finds that a team no longer has the members whose move was priced."""
    Comparison.objects.filter(id=stored.id).update(cluster_revision=0)
    return stored._replace(outdated=cache.NEW_TEAMS, due=True)
