"""The ledger's tables. All are derived: rebuilding any hour gives the same rows."""

from enum import IntFlag

import numpy as np
from django.db import models

from clusters.models import Cluster, LabelSet, Workload
from clusters.records import FARGATE
from costboard.base.clock import HOURS_PER_MONTH
from costboard.ledger.calc.columns import COMPONENTS, LocationKey
from costboard.ledger.calc.sheets import Sheet, add
from costboard.ledger.calc.spans import RUN_RATE as RUN_RATE


class Basis(IntFlag):
    """A sheet is stored once, with the bit of each basis on which it holds. The values are stored."""

    LIST = 1
    EFFECTIVE = 2
    BILLED = 4


class Line(models.Model):
    """A `LineKey` of a cluster. It points to labels, never to a team, so that rules can apply to history."""

    digest = models.BigIntegerField(unique=True)
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    type = models.TextField()
    part = models.TextField()
    workload = models.ForeignKey(Workload, models.DO_NOTHING, null=True, related_name="lines")
    label_set = models.ForeignKey(LabelSet, models.DO_NOTHING, null=True, related_name="+", db_index=False)
    node_group = models.TextField()
    capacity_type = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["label_set"], name="line_by_label_set")]


class Location(models.Model):
    """A `LocationKey`. Lines are not divided by these, since then every report would have sixty times as many."""

    region = models.TextField()
    zone = models.TextField()
    zone_id = models.TextField()
    instance_type = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=LocationKey._fields, name="one_location")]


class Cost(models.Model):
    """An encoded `sheets.Sheet`: all of a cluster's lines for one span. Read and write it through `costs`."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    span_s = models.IntegerField()
    start_s = models.BigIntegerField()
    basis = models.SmallIntegerField()  # one or more of `Basis`
    totals = models.BinaryField()  # first, so that SQLite can read it without the details
    details = models.BinaryField()
    locations = models.BinaryField(default=b"")  # only of the run rate, hours, and days that are over

    class Meta:
        constraints = [models.UniqueConstraint(fields=["span_s", "start_s", "cluster", "basis"], name="one_sheet")]


class DetailSheet(models.Model):
    """A `Cost` of a day, a week or a month, by location, node or container. See `detail_roll_ups`."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    span_s = models.IntegerField()
    start_s = models.BigIntegerField()
    detail = models.TextField()
    merged = models.BooleanField()  # one line stands for all that differ only in workload and labels
    basis = models.SmallIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "span_s", "start_s", "detail", "merged", "basis"], name="one_detail_sheet"
            )
        ]


class Split(models.Model):
    """An encoded `HourSplit`, of an hour or the run rate. It is kept for as long as the runs that it names."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    span_s = models.IntegerField()
    start_s = models.BigIntegerField()
    basis = models.SmallIntegerField()
    from_s = models.BigIntegerField()  # when the part of the hour began that was priced, or the run rate's snapshot
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "span_s", "start_s", "basis"], name="one_split")]


class Period(models.Model):
    """What the ledger knows about a cluster's hour, day or run rate besides its costs."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    span_s = models.IntegerField()
    start_s = models.BigIntegerField()
    stale = models.BooleanField(default=False)  # it waits to be built; never a day
    # The next three are an `HourlyPurchases`, with `PurchasedUsage` records as JSON. Days have none.
    from_s = models.BigIntegerField(default=0)
    to_s = models.BigIntegerField(default=0)
    bought = models.TextField(default="[]")
    agreed_id = models.BigIntegerField(default=0)  # digests of the commitments and discounts that it was built on,
    portion_id = models.BigIntegerField(default=0)  # and of what they came to beside the other clusters
    warnings = models.TextField(default="[]")  # `WarningTally` records as JSON

    class Meta:
        constraints = [models.UniqueConstraint(fields=["span_s", "start_s", "cluster"], name="one_period")]
        indexes = [models.Index(fields=["span_s", "start_s"], condition=models.Q(stale=True), name="stale_periods")]


class CommittedHour(models.Model):
    """How the commitments fared in an hour, over all the clusters that share them."""

    demo = models.BooleanField()
    start_s = models.BigIntegerField()
    complete = models.BooleanField()
    coverable = models.BigIntegerField()  # the on-demand cost of all usage that a commitment could cover
    drawn = models.TextField()  # `shared_commitments.Drawn` by commitment, as JSON

    class Meta:
        constraints = [models.UniqueConstraint(fields=["demo", "start_s"], name="one_committed_hour")]


class BilledDay(models.Model):
    """What a cluster's day took from the bill. See `billing`."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    start_s = models.BigIntegerField()
    bill_digest = models.BigIntegerField(default=0)  # of what the bill said of the day
    digest = models.BigIntegerField()  # of that, and of what made it this cluster's
    until_s = models.BigIntegerField()  # as in `lessons`
    has_history = models.BooleanField()  # the bill has costs in it from before the first snapshot
    has_prepaid = models.BooleanField(default=False)  # nodes' estimates stand for charges of the kind `CAPACITY`
    stamp = models.BigIntegerField()  # changes with `claims`
    lessons = models.TextField()  # `Lessons` as JSON
    claims = models.BinaryField()  # `Claim` records by column, compressed by zlib

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "start_s"], name="one_billed_day")]


class LedgerCursor(models.Model):
    """How far the ledger has taken in a cluster's snapshots, the prices and the settings."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="ledger_cursor")
    turn = models.BigIntegerField(default=0)  # every write moves it on, so that of two builders one loses
    cluster_revision = models.BigIntegerField(default=0)
    latest_s = models.BigIntegerField(null=True)
    price_version = models.BigIntegerField(default=0)
    lines_stamp = models.BigIntegerField(default=0)  # changes whenever the cluster gains a line
    assumptions = models.BigIntegerField(default=0)  # a digest of what else every hour depends on
    priceable_from_s = models.BigIntegerField(default=0)  # days frozen before it kept no runs for `late_prices`
    bill_names = models.JSONField(default=list)  # `bill_names.EksCluster` records
    learned = models.TextField(default="{}")  # `billed_hour.Learned` as JSON
    account = models.TextField(default="")  # the cluster's, from `bill_names.account_of`
    labelled_stamp = models.BigIntegerField(default=0)  # of the lines that `bill_labels` last held history against


class CostedWorkload(Workload):
    """A workload that can be asked what it costs a month, as it stands at the latest snapshot."""

    class Meta:
        proxy = True

    def _monthly(self, on_fargate: bool) -> int | None:
        costs = Cost.objects.filter(cluster=self.cluster_id, span_s=RUN_RATE)
        sheet = add(Sheet.decode(one.totals, one.details) for one in costs if one.basis & Basis.EFFECTIVE)
        lines = Line.objects.filter(workload=self, part="").values_list("id", "capacity_type")
        own = sheet.only(np.isin(sheet.line_ids, [i for i, kind in lines if (kind == FARGATE) == on_fargate]))
        return None if own.column("unpriced_seconds").any() else HOURS_PER_MONTH * int(own.column(*COMPONENTS).sum())

    def fargate_cost(self) -> int | None:
        """Nano-dollars for its pods on Fargate. None if one has no price."""
        return self._monthly(on_fargate=True)

    def node_group_cost(self) -> int | None:
        """Nano-dollars for its pods' shares of nodes, without idle. None if one has no price."""
        return self._monthly(on_fargate=False)
