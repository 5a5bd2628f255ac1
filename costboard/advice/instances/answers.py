"""The front door: each of the three questions, answered from what is stored."""

import difflib
import json
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from django.conf import settings
from django.core.cache import cache

from clusters.history import policies
from clusters.kube.policies import KarpenterObject
from clusters.models import Cluster, NodeRun
from costboard.advice.instances import inputs, notes
from costboard.advice.instances.inputs import InstanceMix, spreads
from costboard.advice.instances.request import InstanceQuestion
from costboard.advice.karpenter import committed_nodepools, nodepools
from costboard.advice.karpenter.selection import MOST_FOR_FLEET, Choice, choose, is_exotic, system
from costboard.advice.purchasing import spot_vs_commitment
from costboard.advice.purchasing.rates import InstanceRates, price_warnings
from costboard.advice.purchasing.spare_commitment import spares
from costboard.advice.purchasing.spot_vs_commitment import SpotAdvice, SpotHistory, TypeUsage
from costboard.base.clock import DAY, HOUR, MINUTE
from costboard.base.digest import content_id
from costboard.base.errors import UserError
from costboard.base.warnings import GET_CREDENTIALS, CostWarning, WarningCode
from costboard.base.words import listing
from costboard.ledger.payers import Payer
from pricing.aws import spot, sync
from pricing.items import AUTO_MODE, ON_DEMAND, SPOT, Item

_RETRY_S = 10 * MINUTE


class Picked(NamedTuple):
    choice: Choice
    spreads: list[InstanceMix]
    sentence: str
    warnings: list[CostWarning]
    notes: list[str]


class Compared(NamedTuple):
    question: InstanceQuestion
    rates: InstanceRates
    window: tuple[int, int]  # of the hours that were run
    types: list[SpotAdvice]  # the most overpaid first
    warnings: list[CostWarning]

    def history(self, weighed: SpotAdvice) -> SpotHistory:
        return spot_vs_commitment.history(weighed, self.question, self.rates)


def _scope(question: InstanceQuestion) -> tuple[InstanceQuestion, list[Cluster]]:
    """The clusters that it is about. One that is named settles the region, and whether the prices are the demo's."""
    if not question.cluster:
        return question, list(Payer.of(question).clusters().filter(first_s__lte=question.at_s))
    cluster = Cluster.objects.named(question.cluster)
    if cluster.history.first_s > question.at_s:
        raise UserError(f"{cluster.name} has no snapshot as early as that.", "at")
    if not (region := question.region or cluster.region):
        raise UserError(f"The region of {cluster.name} is not known. Name one.", "region")
    if cluster.region not in ("", region):
        raise UserError(f"{cluster.name} is in {cluster.region}, not {region}.", "region")
    return question._replace(region=region, demo=cluster.demo), [cluster]


def _with_own_pools(question: InstanceQuestion, clusters: Sequence[Cluster]) -> InstanceQuestion:
    """Without a file, a cluster that is named has its own. What is left under their limits is not known."""
    read = policies.read(clusters[0], ("NodePool", "NodeOverlay")) if question.cluster and not question.pools else {}
    if not read.get("NodePool"):
        return question
    objects = [one for own in read.values() for one in own if isinstance(one, KarpenterObject)]
    items = [
        {"apiVersion": o.api_version, "kind": o.kind, "metadata": {"name": o.name}, "spec": o.spec} for o in objects
    ]
    pools = nodepools.read(question.cluster, json.dumps({"kind": "List", "items": items}).encode())
    return question._replace(pools=tuple(pool._replace(room=()) for pool in pools))


def _check_names(names: Collection[str], rates: InstanceRates) -> None:
    for name in names:
        if name not in rates.shapes and name not in rates.names:
            close = difflib.get_close_matches(name, rates.shapes, 1, 0.8)
            hint = f"Did you mean {close[0]}?" if close else "If it is new, sync prices."
            raise UserError(f"No instance type is known as {name}. {hint}", "instance_types")


def _may_ask_aws(question: InstanceQuestion) -> bool:
    return Payer.of(question).has_aws_account and not settings.OFFLINE


def _look_up(question: InstanceQuestion, names: Collection[str], since_s: int) -> list[CostWarning]:
    """Fetch missing spot prices, and return a warning if that fails. After a failure, AWS is left alone a while."""
    if not (names and _may_ask_aws(question)):
        return []
    key = f"spot-look-up-{content_id(question.region, sorted(names))}"
    if (failure := cache.get(key)) is None:
        try:
            sync.look_up_spot(question.region, names, since_s)
        except UserError as error:
            cache.set(key, failure := str(error), _RETRY_S)
    return [CostWarning(WarningCode.NO_SPOT_PRICE, f"Spot prices could not be fetched. {failure}")] if failure else []


def _groups(question: InstanceQuestion, clusters: Sequence[Cluster]) -> list[InstanceMix]:
    groups = [group for cluster in clusters if not cluster.removed for group in spreads(cluster, question.region)]
    chosen = [group for group in groups if question.node_group in ("", group.node_group)]
    if question.node_group and not chosen:
        there = listing(sorted({group.node_group for group in groups if group.node_group}), 10)
        hint = f" There are {there}." if there else ""
        raise UserError(f"No running node group is named {question.node_group[:70]!r}.{hint}", "node_group")
    return chosen


def _fleet(choice: Choice) -> list[str]:
    """The types whose spot prices are worth fetching: the smallest, which are about those that EC2 Fleet is sent."""
    shapes = {shape for trial in choice.usable if SPOT in trial.purchases for shape in trial.fitting}
    ranked = sorted(shapes, key=lambda s: (is_exotic(s), s.vcpus * 8192 + s.memory_mib, s.name))
    return [shape.name for shape in ranked[:MOST_FOR_FLEET]]


def pick(question: InstanceQuestion) -> Picked:
    question, clusters = _scope(question)
    question = question if question.types or question.node_group else _with_own_pools(question, clusters)
    groups = _groups(question, clusters)
    rates, bands = inputs.rates(question, question.types), spot.bands(question.region)
    _check_names(question.types, rates)
    if question.node_group and not (question.types or question.pools):
        question = question._replace(types=tuple(sorted({s.instance_type for g in groups for s in g.shares} - {""})))
    choice, failures = choose(question, rates, bands), []
    if _may_ask_aws(question):
        failures = _look_up(question, _fleet(choice), question.at_s)
        choice = choose(question, rates := inputs.rates(question, question.types), bands)
    warnings = [*notes.warnings(choice, rates), *failures]
    return Picked(choice, groups, notes.sentence(choice), warnings, notes.notes(choice))


def compare(question: InstanceQuestion) -> Compared:
    """Spot or commitment, for the types that are named or else those in use."""
    question, clusters = _scope(question)
    uses, window = inputs.uses(question, clusters), inputs.window(question, clusters)
    items = [Item(question.region, name, system(question)) for name in question.types]
    items = items or [item for item in uses if question.os in ("", item.os)]
    names, since_s = {item.name for item in items}, question.at_s - (question.days or spot_vs_commitment.DAYS) * DAY
    if question.types:
        _check_names(names, inputs.rates(question, names))
    failures = _look_up(question, names, since_s)
    rates, left = inputs.rates(question, names or [""], since_s - HOUR), spares(question)
    unused = TypeUsage(*window)
    types = [spot_vs_commitment.weigh(item, question, rates, left, uses.get(item, unused)) for item in items]
    if not question.types:
        types.sort(key=lambda t: (-(t.premium.overpaid or 0), -(t.premium.spot_cost or 0), -t.premium.on_demand_s))
    warnings = []
    if unpriced := [one.item.name for one in types if one.spot_nano is None]:
        message = f"No spot price is known for {listing(unpriced)}."
        warnings.append(CostWarning(WarningCode.NO_SPOT_PRICE, message, GET_CREDENTIALS))
    if unrated := [one.item.name for one in types if not one.plan]:
        rate = f"{question.plan} rate" if question.plan else "plan rate"
        message = f"No {rate} is known for {listing(unrated)}, so spot is set against on-demand."
        warnings.append(CostWarning(WarningCode.NO_PLAN_RATE, message))
    if rates.agreements.discounts_at(question.at_s).get("ec2"):
        message = "On-demand and plan rates are after your negotiated discount, which spot does not get."
        warnings.append(CostWarning(WarningCode.NEGOTIATED_DISCOUNT, message))
    warnings += [*failures, *price_warnings((rate for one in types for rate in one.sources), question.at_s)]
    return Compared(question, rates, window, types, warnings)


def generate(question: InstanceQuestion) -> committed_nodepools.Objects:
    question, clusters = _scope(question)
    managers = NodeRun.objects.filter(
        cluster__in=clusters, end_s=None, manager__in=("karpenter", AUTO_MODE)
    ).values_list("manager")
    question = _with_own_pools(question, clusters)._replace(auto_mode=set(managers.distinct()) == {(AUTO_MODE,)})
    rates, running = inputs.rates(question, question.types), Counter[tuple[str, str]]()
    _check_names(question.types, rates)
    for (group, item), number in inputs.running(question, clusters).items():
        running[group, item.name] += number if item.purchase == ON_DEMAND else 0
    if question.types and running:  # a pool that was generated earlier may run other types
        rates = inputs.rates(question, {*question.types, *(name for _, name in running)})
    objects = committed_nodepools.generate(question, rates, [] if question.plan else spares(question), running)
    if question.demo:
        objects.warnings.append(CostWarning(WarningCode.DEMO_DATA, "The rates are the demo's, and made up."))
    return objects
