import json
from fractions import Fraction
from math import ceil

import msgspec
import pytest

from clusters.kube.objects import PodSpec, PodStatus
from clusters.kube.pod_specs import effective_requests
from clusters.models import PodRun
from tests.support.needs import reference
from tests.support.objects import node, pod, snapshot


def container(cpu=None, memory=None, **more):
    return {"resources": {"requests": {k: v for k, v in {"cpu": cpu, "memory": memory}.items() if v}}, **more}


def requests(status=None, **spec):
    return effective_requests(msgspec.convert(spec, PodSpec), msgspec.convert(status or {}, PodStatus))


def test_every_recorded_pod_holds_what_the_scheduler_reserved(db):
    cases = json.loads(reference("kubernetes/pod-requests.json").read_text())["cases"]
    snapshot(0, *(case["stored_pod"] for case in cases))
    assert {run.name: (run.cpu_millicores, run.memory_bytes) for run in PodRun.objects.all()} == {
        case["name"]: (expected["cpu_millicores"], ceil(Fraction(expected["memory_bytes"])))
        for case in cases
        if (expected := case["expected"])["holds_node_resources"]
    }
    assert PodRun.objects.get(name="gpu").gpus == 2


@pytest.mark.parametrize(("order", "expected"), [(1, 1200), (-1, 1000)])
def test_a_sidecar_adds_only_to_the_init_containers_after_it(order, expected):
    init = [container("200m", restartPolicy="Always"), container("1")][::order]
    assert requests(containers=[container("500m")], initContainers=init).cpu_millicores == expected


def test_a_missing_request_takes_the_limit_but_an_explicit_zero_stays():
    written = {"resources": {"requests": {"cpu": "0"}, "limits": {"cpu": "2", "memory": "1Ki"}}}
    assert requests(containers=[written])[:2] == (0, 1024)


def test_pod_level_requests_replace_the_containers_and_overhead_is_added():
    spec = {
        "containers": [container("500m", "1Ki")],
        "resources": {"requests": {"cpu": "2"}},
        "overhead": {"cpu": "250m"},
    }
    assert requests(**spec)[:2] == (2250, 1024)


def test_memory_is_rounded_up_once_after_the_containers_are_added():
    assert requests(containers=[container(memory="0.1Gi")] * 5).memory_bytes == 2**29


@pytest.mark.parametrize(("reason", "expected"), [("Deferred", 2000), ("Infeasible", 500)])
def test_a_resize_holds_the_larger_size_unless_it_is_infeasible(reason, expected):
    status = {
        "conditions": [{"type": "PodResizePending", "reason": reason}],
        "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": "500m"}}}],
    }
    assert requests(status, containers=[container("2", name="app")]).cpu_millicores == expected


def test_a_replica_that_is_being_resized_is_not_sized_as_the_others(db):
    def replica(name, applied, reason=None):
        status = {
            "conditions": [{"type": "PodResizePending", "reason": reason}] if reason else [],
            "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": applied}}}],
        }
        return pod(name, memory=None, owner=("ReplicaSet", "web")) | {"status": status}

    pending = replica("c", "500m", "Deferred"), replica("d", "500m", "Infeasible")
    snapshot(0, node(), replica("a", "1"), replica("b", "2"), *pending, replica("e", "1"))
    held = dict(PodRun.objects.values_list("name", "cpu_millicores"))
    assert held == {"a": 1000, "b": 2000, "c": 1000, "d": 500, "e": 1000}


def test_an_absurd_request_is_stored_without_overflowing(db):
    snapshot(0, node(), pod(cpu="9E", memory="10E"))
    snapshot(86400, node(), pod(cpu="9E", memory="10E"))
    assert PodRun.objects.count() == 1
