"""The form of a batch, and what the command and the server refuse."""

import copy
import gzip
import json

import msgspec
import pytest
import yaml

from clusters.kube import policies
from clusters.models import Cluster, PodRun, Snapshot, Traits
from clusters.observation import Observation
from clusters.sources import batches
from clusters.sources.reading import Cursors
from costboard.base.digest import content_id
from costboard.base.errors import UserError
from tests.support import api
from tests.support.collecting import PASSWORD
from tests.support.nodepools import nodepool
from tests.support.objects import HOUR, T0, pod


def test_a_nodepool_is_sent_without_the_annotations_that_are_not_karpenters():
    written = next(filter(None, yaml.safe_load_all(nodepool())))
    written["spec"]["template"]["metadata"] = {"annotations": {"key": PASSWORD, "karpenter.sh/do-not-disrupt": "true"}}
    seen = Observation(0, policies={"NodePool": policies.read("NodePool", written)})
    sent = msgspec.json.encode(batches.to_batch("0" * 8, seen, Cursors())).decode()
    assert (PASSWORD in sent, "do-not-disrupt" in sent) == (False, True)


def shape(part):
    if isinstance(part, msgspec.Struct):
        names = ("encode_name", "required", "tag", "type", "types", "fields", "item_type", "item_types", "value_type")
        return [type(part).__name__, *(shape(getattr(part, name)) for name in names if hasattr(part, name))]
    return list(map(shape, part)) if isinstance(part, tuple) else part


def test_the_records_have_the_shape_of_this_protocol():
    advice = "Raise PROTOCOL unless servers and collectors of the last release can bear this, and note the new figure."
    assert (batches.PROTOCOL, content_id(shape(msgspec.inspect.type_info(batches.Batch)))) == (1, 597162594538125987), (
        advice
    )


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"to": "http://costs.example"}, "unencrypted"),
        ({"to": "https://me:hunter2@costs.example"}, "^--to is not an address such as https://costs.example.com.$"),
        ({"to": "costs.example"}, "not an address"),
        ({"backlog_mib": 0}, "1 or more"),
        ({"context": "other"}, "no context named"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_sent(start, options, told):
    with pytest.raises(UserError, match=told):
        start(**options)


def with_pod(batch, place, value):
    spoilt = copy.deepcopy(batch)
    part = spoilt["pods"]["uid-new"]
    for index in place[:-1]:
        part = part[index]
    part[place[-1]] = value
    return spoilt


def test_a_bad_batch_is_refused_stores_nothing_and_is_read_again(collector, at, api_server, link, monkeypatch):
    def send(body, at_s=T0 + 60):
        address = (
            f"/api/v1/clusters/prod/batches/?protocol=1&follows={Cluster.objects.get().cursors['batch']}&at={at_s}"
        )
        return api.refusal(feeder.post(address, gzip.compress(body), "", headers={"Content-Encoding": "gzip"}))

    api_server.put(pod("new", cpu="2", created=30))
    feeder, link.is_down = api.holder(upload_to="prod"), True
    at(60, collector)
    good = json.loads(body := gzip.decompress(collector.backlog[0].packed))
    for bad in (
        good | {"surprise": 1},
        good | {"listed": ["Secret"]},
        good | {"traits": [{"containers": [{"name": "swapped"}]}]},
        good | {"usage": [["shop", "web", {"app": [-1, 0]}, [0, 0]]]},
        with_pod(good, (0, 1), "a\0b"),  # its name
        with_pod(good, (0, 6), [-1, 0, 0, 0]),  # its requests
        with_pod(good, (2,), 2**63),  # when it is to be deleted
    ):
        assert send(json.dumps(bad).encode()) == (400, None)
        assert "malformed" in Snapshot.objects.last().error
    assert send(body, T0 + HOUR) == (400, "at")
    monkeypatch.setattr(batches, "MAX_BYTES", 2**20)
    assert send(body + b" " * 2**20) == (413, "file")
    collector.backlog[0], link.is_down = collector.backlog[0]._replace(packed=gzip.compress(body[:-9])), False
    at(120, collector)
    assert (PodRun.objects.count(), Traits.objects.count()) == (1, 2)
    at(180, collector)
    assert PodRun.objects.get(name="new").start_s == T0 + 30
