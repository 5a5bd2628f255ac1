"""What the same pods would cost on nodes that are laid out in other ways."""

from collections.abc import Sequence
from dataclasses import replace

from costboard.advice.comparison.actual_nodes import ActualNodes
from costboard.advice.comparison.demand import banded, groups_of
from costboard.advice.comparison.history import DayHistory
from costboard.advice.comparison.prices import ComparisonPrices, TaggedMarket
from costboard.advice.comparison.result import (
    LayoutCost,
    Layouts,
)
from costboard.advice.plan_options import Choices
from costboard.advice.planning.node_plan import Layout, NodePlan, Options, PodGroup
from costboard.advice.planning.planner import plan


def _layout_cost(parts: Sequence[Layout], markets: Sequence[TaggedMarket]) -> LayoutCost:
    fees = sum(
        tagged.tags[node.instance_type, node.offer.os].fee
        for part, tagged in zip(parts, markets, strict=True)
        for node in part.nodes
    )
    whole = Layout(tuple(node for part in parts for node in part.nodes))
    return LayoutCost(whole.hourly_nano, whole.type_counts, fees)


def _plans(parts: Sequence[Sequence[PodGroup]], markets: Sequence[TaggedMarket], options: Options) -> list[NodePlan]:
    """The last part makes up the least number of nodes."""
    found: list[NodePlan] = []
    for groups, tagged in zip(parts, markets, strict=True):
        missing = options.min_nodes - sum(len(one.mix.nodes) for one in found) if tagged is markets[-1] else 0
        found.append(plan(groups, tagged.market, replace(options, min_nodes=max(0, missing))))
    return found


def _on_arm(plans: Sequence[NodePlan]) -> int:
    return sum(node.hourly_nano for one in plans for node in one.mix.nodes if node.offer.shape.arch == "arm64")


def layouts(history: DayHistory, prices: ComparisonPrices, choices: Choices) -> Layouts | None:
    """All on-demand, so that they differ in their types alone. None unless every pod has a place."""
    actual, daemonsets = ActualNodes(history, prices, choices.plan), []
    by_auto_mode: dict[bool, list[PodGroup]] = {}
    for group in groups_of(history, actual, choices.sidecar):
        running = replace(group.planned, count=sum(run.finished_s is None for run in group.runs))
        if running.daemonset:
            daemonsets.append(running)
        elif running.count:
            by_auto_mode.setdefault(actual.plans_auto_mode(group.pool), []).append(running)
    kinds = sorted(by_auto_mode, key=lambda auto_mode: auto_mode == actual.plans_auto_mode(None))
    parts = [banded([*by_auto_mode[kind], *daemonsets])[0] for kind in kinds]  # the replay says so
    markets = [actual.tagged(spot=False, auto_mode=kind, lean=lambda item: 1) for kind in kinds]
    if not (markets and markets[0].market.offers):
        return None
    found = _plans(parts, markets, options := actual.like_actual(choices.plan))
    if any(one.unplaced for one in found):
        return None
    mix, graviton = _layout_cost([one.mix for one in found], markets), None
    if not options.named_types:
        moved = _plans(parts, markets, replace(options, graviton=True))
        on_graviton = _layout_cost([one.mix for one in moved], markets)
        if _on_arm(moved) > _on_arm(found) and on_graviton.hourly < mix.hourly and not any(p.unplaced for p in moved):
            graviton = on_graviton
    single = _layout_cost([one.single for one in found], markets)
    return Layouts(mix, single, sum(one.lower_bound_nano for one in found), graviton)
