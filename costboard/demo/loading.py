"""Loading and removing the demo, with its Savings Plan and its made-up rates for plans and for spot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, pairwise
from math import sin, tau

from django.core.exceptions import ObjectDoesNotExist
from django.db import IntegrityError, transaction
from django.db.models import Max

from clusters.history.recording import record
from clusters.models import Cluster
from costboard.alerts.models import Alert
from costboard.base import bulk
from costboard.base.clock import DAY, HOUR, floor, now_s
from costboard.base.digest import content_id
from costboard.base.errors import OvertakenError, UserError
from costboard.base.money import NANO, to_nano
from costboard.budgets.entry import THRESHOLDS
from costboard.budgets.models import Budget
from costboard.demo import bill, snapshots
from costboard.demo.shop import STORY_DAYS, Site, chance, shop, wobble
from costboard.demo.simulation import Story
from costboard.jobs.models import Job, JobKind
from costboard.ledger import build, removal
from costboard.ledger.models import Period
from costboard.ledger.payers import DEMO
from pricing import starter, store
from pricing.bill import store as bill_store
from pricing.commitments.agreements import is_coverable
from pricing.commitments.commitment import COMPUTE, TERM_S, Commitment, family
from pricing.commitments.store import delete_commitments, save_commitment
from pricing.items import NAMED_ITEMS, SPOT, UNDATED, Item, Price, Source
from pricing.models import StoredPrice


def held(story_s: int) -> Commitment:
    plan = shop().plan
    end_s = story_s + (STORY_DAYS + plan.days_left) * DAY
    start_s = end_s - TERM_S[plan.term]
    return Commitment(COMPUTE, plan.term, plan.payment, start_s, end_s, to_nano(plan.hourly), for_clusters=True)


def plan_rates() -> Iterator[Price]:
    """For all of the starter list, so that any type that a node plan picks has one."""
    for site in shop().clusters:
        for price in starter.prices(site.region):
            if not is_coverable(item := price.item):
                continue
            for offer, (ec2, fargate) in shop().plan_percent.items():
                percent = fargate if item.name in NAMED_ITEMS else ec2 * wobble(0.01, family(item.name))
                nano = round(price.nano * (percent + site.plan_markup) / 100, -3)
                yield Price(item._replace(purchase=f"{COMPUTE}-{offer}"), int(nano), UNDATED, Source.DEMO)


STEP_S = 12 * HOUR
_TICK_NANO = 100_000  # AWS quotes spot to a hundredth of a cent


def _level(points: Sequence[tuple[int, int]], day: float) -> float:
    for (from_day, low), (to_day, high) in pairwise(points):
        if day < to_day:
            return low + (high - low) * (day - from_day) / (to_day - from_day)
    return points[-1][1]


def spot_prices(site: Site, start_s: int, times_s: Sequence[int]) -> Iterator[Price]:
    """For every type and zone that the cluster's spot pools can use. `start_s` is the start of the story."""
    on_demand = {price.item.name: price.nano for price in starter.prices(site.region)}
    for name in sorted({name for pool in site.pools if pool.spot for name in pool.types}):
        for zone, zone_id in site.zones.items():
            item, phase = Item(site.region, name, purchase=SPOT, zone=zone, zone_id=zone_id), chance(name, zone)
            for at_s in times_s:
                day = (at_s - start_s) / DAY
                drift = wobble(0.03, zone, name) + 0.025 * sin(tau * (phase + day / (11 + 12 * phase)))
                percent = _level(shop().spot_percent[name], day) * drift * wobble(0.006, name, zone, day)
                yield Price(item, round(on_demand[name] * percent / 100 / _TICK_NANO) * _TICK_NANO, at_s, Source.DEMO)


_SNAPSHOTS_PERCENT = 20  # their share of a whole load's time; the rest is the ledger's
_STAGES = 7, 30  # days that are enough for the pages to show more
_STEPS = 8, 15, 30  # days after which the clusters are level. The first has the week that the bill is learned from
# Older snapshots are weekly, since the first page waits for them all. They replay the same events.
_DAILY_FOR_S = 14 * DAY

_stories: dict[Site, Story] = {}  # as the last snapshots left them, so that the next need not play them from the start

_cluster_ids = bulk.prepared(lambda: DEMO.clusters().values_list("id"))


def exists() -> bool:
    return bool(_cluster_ids())


def has_days(days: int) -> bool:
    """Whether the costs of so many of its latest days are all there."""
    unbuilt = DEMO.periods().filter(stale=True, start_s__gte=now_s() - days * DAY)
    return not (DEMO.clusters().filter(ledger_cursor__latest_s=None).exists() or unbuilt.exists())


def is_ready() -> bool:
    """Whether there is enough of it to show."""
    is_loaded = Job.objects.filter(kind=JobKind.DEMO).exclude(finished_s=None).exists()
    return is_loaded or (exists() and has_days(_STAGES[0]))


def stage() -> str:
    """It changes when a load has enough more to show."""
    return f"demo-{sum(map(has_days, _STAGES))}"


def being_loaded() -> list[Cluster]:
    """The clusters whose ledgers a load is building itself, newest days first."""
    return list(DEMO.clusters().only("id")) if Job.objects.filter(kind=JobKind.DEMO).active().exists() else []


def _shop_id() -> int:
    return content_id(repr(shop()))


def _create(days: int) -> None:
    """Add the clusters, plan and budgets, all or none. The cursors say when the story starts, and the history."""
    if not 1 <= days <= STORY_DAYS:
        raise UserError(f"The demo has from 1 to {STORY_DAYS} days of history, not {days}.", "days")
    if exists():
        return
    today_s, names = floor(now_s(), DAY), [site.name for site in shop().clusters]
    cursors = {"story_s": today_s - STORY_DAYS * DAY, "history_s": today_s - days * DAY, "shop": _shop_id()}
    with suppress(IntegrityError), transaction.atomic():  # a name is taken, perhaps by a load beside this one
        Cluster.objects.bulk_create(
            Cluster(name=site.name, region=site.region, demo=True, cursors=cursors) for site in shop().clusters
        )
        store.save_prices(plan_rates())
        save_commitment(held(cursors["story_s"]), demo=True)
        budgets = (
            Budget(team=team, monthly_nano=usd * NANO, thresholds=list(THRESHOLDS), demo=True)
            for team, usd in shop().budgets.items()
        )
        Budget.objects.bulk_create(budgets, ignore_conflicts=True)  # a real team's budget stays
    if real := Cluster.objects.filter(name__in=names, demo=False).first():
        raise UserError(
            f"The demo needs the name {real.name}, which one of your own clusters has. Nothing was changed. "
            "`costboard serve --demo` shows the demo from a data folder of its own."
        )


def request() -> None:
    """Have the demo loaded, or brought up to the present, in the background."""
    _create(STORY_DAYS)
    Job.objects.request(JobKind.DEMO)


def _add_prices(cluster: Cluster, site: Site, until_s: int) -> None:
    """Stores nothing until a price is due, since every batch makes every ledger check its hours."""
    latest_s = StoredPrice.objects.filter(source=Source.DEMO, region=site.region).aggregate(s=Max("as_of_s"))["s"]
    times_s = range(latest_s + STEP_S if latest_s else cluster.cursors["history_s"], until_s + 1, STEP_S)
    if prices := list(spot_prices(site, cluster.cursors["story_s"], times_s)):
        with transaction.atomic():
            if Cluster.objects.filter(id=cluster.id).update(demo=True):  # holds off `remove`, or finds that it ran
                store.save_prices(prices)


def _add_snapshots(cluster: Cluster, site: Site, until_s: int) -> Iterator[float]:
    """At midnights, and at the end. Yields the share that is done."""
    cursors = cluster.cursors
    from_s = cluster.latest_s or cursors["history_s"]
    story = _stories.pop(site, None)
    if not story or (story.start_s, story.fleet.now_s) != (cursors["story_s"], from_s):
        story = Story(site, cursors["story_s"])
    story.advance(from_s)
    daily_s = max(floor(from_s, DAY), floor(until_s, DAY) - _DAILY_FOR_S)
    midnights_s = (*range(floor(from_s, DAY), daily_s, 7 * DAY), *range(daily_s, until_s, DAY))
    times_s = [at_s for at_s in (*midnights_s, until_s) if at_s > (cluster.latest_s or 0)]
    for done, at_s in enumerate(times_s, 1):
        snapshots.add_samples(cluster, site, at_s, until_s)
        seen = snapshots.observe(story, at_s)
        seen.cursors, revision = cursors, cluster.revision
        record(cluster, seen)
        if cluster.revision != revision + 1:  # `record` reads it again, and the story has not moved with it
            raise OvertakenError(f"{cluster.name} changed meanwhile.")
        yield done / len(times_s)
    _stories[site] = story


def _extend(ids: list[int], until_s: int) -> Iterator[float]:
    """Yields the percentage that is done."""
    sites = {site.name: site for site in shop().clusters}
    found = {cluster.name: cluster for cluster in Cluster.objects.filter(id__in=ids, removed=False)}
    clusters = [found[name] for name in sites if name in found]  # the one that uses up the plan comes first
    is_first_load = any(cluster.latest_s is None for cluster in clusters)
    for index, cluster in enumerate(clusters):
        _add_prices(cluster, sites[cluster.name], until_s)
        for share in _add_snapshots(cluster, sites[cluster.name], until_s):
            yield _SNAPSHOTS_PERCENT * (index + share) / len(clusters)
    # The clusters take turns, newest days first, so that the part of a chart that is there is whole.
    oldest_s = min((cluster.first_s or until_s for cluster in clusters), default=until_s)
    for days in chain(_STEPS, count(45, 15)):
        since_s = floor(until_s, DAY) - days * DAY
        # A first load reads only as much of the bill as its next stage needs.
        billed_days = next((one for one in (_STEPS[0], _STAGES[-1]) if days <= one and is_first_load), STORY_DAYS)
        bill.extend(clusters, until_s, floor(until_s, DAY) - billed_days * DAY)
        # The hours after the bill are estimated from its latest days, and would be built twice if they came first.
        for cluster in clusters if days == _STEPS[0] and is_first_load else ():
            build.bring_up(cluster, since_s=since_s, before_s=bill.until_s(until_s))
        for cluster in clusters:
            build.bring_up(cluster, since_s=since_s)
        if not Period.objects.filter(cluster__in=clusters, stale=True).exists():
            return
        yield 99 - (99 - _SNAPSHOTS_PERCENT) * max(0, since_s - oldest_s) / max(DAY, until_s - oldest_s)


def extend(progress: Callable[[int], None] | None = None) -> None:
    """Bring the demo up to the present, from wherever it stands. Without a demo, this does nothing."""
    if any(cluster.cursors.get("shop") != _shop_id() for cluster in DEMO.clusters()):
        remove()  # an upgrade changed the story, which can no longer be told on from where it stands
        request()
    ids = list(DEMO.clusters().values_list("id", flat=True))
    until_s, told = now_s(), 0
    while True:
        try:
            for percent in map(int, _extend(ids, until_s)):
                if progress and percent > told:
                    progress(told := percent)
            break
        except OvertakenError:
            continue  # another load stored that snapshot, or the demo was removed
        except (ObjectDoesNotExist, IntegrityError):
            if Cluster.objects.filter(id__in=ids).count() == len(ids):
                raise
            break
    if progress:
        progress(100)


def run_job(job: Job) -> None:
    extend(job.report_progress)
    if job.finished_s is None:
        Job.objects.request(JobKind.ALERTS)


def load(progress: Callable[[int], None] | None = None, days: int = STORY_DAYS) -> None:
    """Add the demo with `days` of history unless it is there, and extend it. `progress` is told percentages."""
    _create(days)
    extend(progress)


@transaction.atomic
def remove() -> None:
    """A load that is running finds its clusters gone, and stops."""
    for cluster in DEMO.clusters():
        removal.purge(cluster)
    if StoredPrice.objects.filter(source=Source.DEMO).exists():
        store.delete_prices(Source.DEMO)
    if plans := DEMO.commitments():
        delete_commitments(held.id for held in plans)
    if DEMO.deliveries():
        bill_store.delete(bill_store.deliveries(demo=True))
    Budget.objects.filter(demo=True).delete()
    Alert.objects.filter(demo=True).delete()
    Job.objects.filter(kind=JobKind.DEMO).delete()
