"""A cluster with two teams, watched from noon on Tuesday 1 September 2026 to 06:00 the next day: 18 hours."""

from tests.support import assets
from tests.support.objects import DAY, HOUR, T0, node, pod, set_rates, snapshot
from tests.support.setups import built_once
from tests.support.using import store_usage

NOW_S = T0 + DAY + 6 * HOUR + 30
HOURS = 18
# Dollars an hour. An m5.xlarge has 52 parts of a cent, of which a vCPU is nine and a GiB one.
WEB = 2 * 0.13 + 0.03  # two pods and a load balancer
DB = 0.11 + 0.02  # a pod and its volume
DEBUG, IDLE, CONTROL_PLANE, RELEASED = 0.01, 0.14, 0.10, 0.01
WORKLOADS = WEB + DB + DEBUG
EVERYTHING = WORKLOADS + IDLE + CONTROL_PLANE + RELEASED


@built_once
def two_teams_for_a_day():
    set_rates({"m5.xlarge": "0.52", "control-plane": "0.10", "gp3-gb-month": "0.073", "nlb": "0.03"})
    web = {"owner": ("Deployment", "web"), "labels": {"team": "otter", "app": "web", "app.kubernetes.io/name": "store"}}
    db = {"owner": ("StatefulSet", "zebra-db"), "labels": {"team": "zebra/data"}, "spec": assets.mounting("data")}
    objects = [
        *(node(), pod("web-1", **web), pod("web-2", **web), assets.service("web", assets.NLB)),
        *(pod("zebra-db-0", memory="2Gi", namespace="zebra-ns", **db), pod("debug", cpu=None, memory="1Gi")),
        *(assets.storage_class(), assets.volume("data", "200Gi", namespace="zebra-ns")),
        assets.volume("old", phase="Released"),
    ]
    for after_s in (12 * HOUR, DAY + 6 * HOUR):
        snapshot(after_s, *objects)
    store_usage({"web-1": ("100m", "2Gi"), "web-2": ("400m", "2Gi")}, 12 * HOUR, DAY + 6 * HOUR, 6 * HOUR)
