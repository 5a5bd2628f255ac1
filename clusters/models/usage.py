"""What pods were measured to use."""

from django.db import models

from clusters.models.cluster import Cluster
from clusters.models.runs import LabelSet, Shared, Workload


class UsageSample(models.Model):
    """The latest measurement: `Usage` by pod UID, as JSON."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="+")
    data = models.TextField()


class UsageHour(models.Model):
    """`clusters.usage.excess.Excess` by pod run, as JSON. One row a cluster-hour, since the ledger reads it whole."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    start_s = models.BigIntegerField()
    data = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "start_s"], name="one_usage_row_per_hour")]


class PodUsageHour(models.Model):
    """The sums of an hour's samples for each pod run, as `clusters.usage.pods` encodes them."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    start_s = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "start_s"], name="one_pod_usage_row_per_hour")]


class UsageSeries(Shared):
    """A container of a workload, with one set of labels and requests. The fields of `histograms.ContainerSeries`."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    workload = models.ForeignKey(Workload, models.DO_NOTHING, related_name="+")
    label_set = models.ForeignKey(LabelSet, models.DO_NOTHING, related_name="+", db_index=False)
    container = models.TextField()
    cpu_millicores = models.BigIntegerField()
    memory_bytes = models.BigIntegerField()
    pod_cpu_millicores = models.BigIntegerField()
    pod_memory_bytes = models.BigIntegerField()
    counts_pod = models.BooleanField()

    class Meta:
        indexes = [models.Index(fields=["label_set"], name="usageseries_by_label_set")]


class OpenUsageHour(models.Model):
    """The `UsageHistogram` of the hour with the latest sample. It is one row, since every sample rewrites it."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="+")
    start_s = models.BigIntegerField()
    workload_ids = models.BinaryField()
    records = models.BinaryField()
    bins = models.BinaryField()


class WorkloadUsage(models.Model):
    """A workload's `histograms.UsageHistogram` for an hour, or for a day's closed hours. A day outlives its hours."""

    pk = models.CompositePrimaryKey("cluster", "span_s", "start_s", "workload_id")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    span_s = models.IntegerField()
    start_s = models.BigIntegerField()
    workload_id = models.BigIntegerField()
    records = models.BinaryField()
    bins = models.BinaryField()
