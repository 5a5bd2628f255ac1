"""Saying which volumes and load balancers a cluster's costs leave out, for want of the objects behind them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from clusters.history import runs
from clusters.models import BalancerRun, Cluster, PodRun, VolumeRun
from clusters.sources.kinds import OPTIONAL, WITHOUT, consequences, resources
from costboard.base.warnings import AdminFix, Audience, CostWarning, WarningCode
from costboard.base.words import count

GRANT_RIGHTS = AdminFix(
    "add the missing rules to its ClusterRole", "The Status page has the rules to add to its ClusterRole."
)


def never_read(cluster: Cluster) -> list[str]:
    """The kinds that have never been read, and should have been.

    `kubectl` writes nothing of a kind that has no objects, so files may lack one for good reason. But every cluster
    has a Service, a mounted claim has a volume, and most volumes have a class.
    """
    # A volume says itself that its VolumeAttributesClass is unknown, and most clusters have none.
    missing = [kind for kind in WITHOUT if kind not in (*cluster.asset_kinds, "VolumeAttributesClass")]
    if cluster.is_live or not missing:
        return missing
    here = {"cluster": cluster, "end_s": None}
    signs: dict[str, Callable[[], bool]] = {
        "Service": lambda: not cluster.removed,
        "PersistentVolume": PodRun.objects.filter(**here).exclude(claims="").exists,
        "StorageClass": VolumeRun.objects.filter(**here).exclude(assumed="").exclude(storage_class="").exists,
    }
    return [kind for kind in missing if kind in signs and signs[kind]()]


def warning(cluster: Cluster) -> CostWarning | None:
    if not (missing := never_read(cluster)):
        return None
    if cluster.is_live:
        cause, fix = f"Costboard may not list the {resources(missing)} of {cluster.name}", GRANT_RIGHTS
    else:
        cause, fix = f"No file has held {resources(missing)}", AdminFix("add them to `kubectl get`")
    return CostWarning(WarningCode.MISSING_KINDS, f"{cause}, so {consequences(missing)}.", fix)


def file_notes(cluster: Cluster, listed: Collection[str]) -> Iterator[str]:
    """For a snapshot from files, once its runs are stored."""
    if "Pod" not in listed:  # a part of a round, and the rest may follow
        return
    if found := warning(cluster):
        yield found.sentence(Audience.TERMINAL)
    if all(kind.name in listed for kind in OPTIONAL):
        return
    here = {"cluster": cluster, "end_s": None, "unread": False}
    charged = Counter(run.facts.fronts[0].kind for run in runs.read_balancers(BalancerRun.objects.filter(**here)))
    charged["PersistentVolume"] = VolumeRun.objects.filter(**here).count()
    for kind in OPTIONAL:
        if kind.name not in listed and (number := charged[kind.name]):
            noun = "volume" if kind.name == "PersistentVolume" else "load balancer"
            yield (
                f"The files hold no {kind.resource}, so {count(number, noun)} seen earlier "
                f"{'is' if number == 1 else 'are'} still charged, and will be unpriced if the next files lack them "
                f"too. If none is left, upload the whole listing, or add the empty list that "
                f"`kubectl get --raw {kind.path}` writes."
            )
