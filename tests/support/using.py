"""Days of measured usage, stored without a snapshot for each sample."""

from collections import defaultdict

from clusters.kube.quantity import thousandths
from clusters.models import Cluster, PodRun
from clusters.records import Usage
from clusters.usage import containers
from tests.support.objects import DAY, HOUR, T0, node, pod, snapshot


def store_usage(use, start=0, end=7 * DAY, every=HOUR, cluster="prod"):
    """Sample the pods that run at each time, in seconds after T0. Take the snapshots first, without metrics.

    `use` maps a pod's name to `(cpu, memory)` for its container "app", such as `("250m", "1Gi")`, or to such pairs
    by container name, or to a function from seconds after T0 to either. Later calls must be for later times.
    """
    found = Cluster.objects.get(name=cluster)
    runs = list(PodRun.objects.filter(cluster=found, name__in=use))
    assert containers.open_hour(found)[0] <= T0 + start, "samples must come in order of time"
    for after_s in range(start, end, every):
        replicas = defaultdict(dict)
        for run in runs:
            if run.start_s <= T0 + after_s and (run.end_s is None or T0 + after_s < run.end_s):
                used = use[run.name](after_s) if callable(use[run.name]) else use[run.name]
                pairs = used if isinstance(used, dict) else {"app": used}
                each = {name: Usage(thousandths(cpu), thousandths(ram) // 1000) for name, (cpu, ram) in pairs.items()}
                replicas[tuple(getattr(run, field) for field in containers.Alike._fields)][run.id] = each
        containers.add(found, T0 + after_s, replicas)


def three_hours_of_usage():
    """Team red's two pods of `web` request 1 vCPU and 4 GiB each. The second hour has no sample."""
    red, blue = ({"labels": {"team": team}} for team in ("red", "blue"))
    web = [pod(f"web-{i}", owner=("StatefulSet", "web"), **red) for i in (0, 1)]
    for after_s in (0, 3 * HOUR):
        snapshot(after_s, node(), *web, pod("dark", **red), pod("theirs", cpu=None, **blue))
    for hour, cpu in ((0, "100m"), (2, "500m")):
        use = {"web-0": (cpu, "1Gi"), "web-1": ("200m", "3Gi"), "theirs": ("1", "1Gi")}
        store_usage(use, start=hour * HOUR, end=hour * HOUR + 1)


WEB = {"cluster": "prod", "namespace": "shop", "kind": "StatefulSet", "name": "web"}
