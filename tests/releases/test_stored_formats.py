"""Rows as the first release wrote them. Whatever the records are called, and whatever they gain, these must read."""

import struct
import zlib
from importlib import import_module
from types import SimpleNamespace
from typing import NamedTuple

import msgspec
import numpy as np
import pytest
import zstandard
from django.apps import apps
from django.db import connection
from msgspec import msgpack

from clusters.asset_records import Front, Known
from clusters.history import formats
from clusters.models import LabelSet, Workload
from clusters.models.usage import UsageSeries
from clusters.records import NodeTraits, PodTraits
from clusters.usage.excess import Excess
from costboard.base.digest import content_id, id_parts
from costboard.base.errors import UserError
from costboard.ledger import costs
from costboard.ledger.calc import columns, hour_split, sheets
from costboard.ledger.calc.formats import read_bought, write_bought
from costboard.ledger.calc.sheets import Sheet
from costboard.ledger.models import Basis, Cost, Line, Split
from costboard.ledger.periods import read_warnings
from costboard.ledger.shared_commitments import read_drawn
from tests.support import objects
from tests.support.objects import metrics, node, pod, snapshot

RELEASED_COLUMNS = """cpu memory gpu storage network fees moved_cpu moved_memory moved_gpu moved_storage moved_network
moved_fees rounding seconds unpriced_seconds millicore_seconds mib_seconds""".split()  # noqa: SIM905
ONE_LINE = struct.pack("<3q", 7, 0, 0)


def has(record, **fields):
    return {name: getattr(record, name) for name in fields} == fields


def test_a_sheet_keeps_its_columns_when_a_component_is_added(monkeypatch):
    monkeypatch.setattr(columns, "COLUMNS", ("transfer", *columns.COLUMNS))
    sheet = Sheet.decode(ONE_LINE, struct.pack("<18q", 2**17 - 1, *range(100, 117)))
    assert {name: sheet.column(name)[0] for name in RELEASED_COLUMNS} == dict(
        zip(RELEASED_COLUMNS, range(100, 117), strict=True)
    )


def test_an_hours_split():
    doubles = {"id": struct.pack("<2d", 7, 9), "cpu/cpu": struct.pack("<2d", 30, 12)}
    stored = [zstandard.compress(msgpack.encode([nodes, {}, {}])) for nodes in (doubles, {"id": struct.pack("<d", 7)})]
    nodes = hour_split.joined(stored).nodes
    assert [nodes[name].tolist() for name in ("hour", "id", "cpu/cpu")] == [[0, 0, 1], [7, 9, 7], [30, 12, 0]]


def test_a_sheet_by_location():
    stored = zstandard.compress(struct.pack("<6q", 2, 7 * 2**20 + 1, 7 * 2**20 + 4, 0b10, 30, 12))
    by_location = Sheet.decode(ONE_LINE, struct.pack("<2q", 0b10, 42), stored).by_location
    assert [divmod(i, sheets.LOCATIONS) for i in by_location.line_ids] == [(7, 1), (7, 4)]
    assert by_location.column("memory").tolist() == [30, 12]


def test_a_sheet_by_node():
    rows = struct.pack("<8q", 2, 7 * 2**20 + 1, 7 * 2**20 + 2, 0b11, 30, 12, 5, 6)
    stored = zstandard.compress(struct.pack("<q", 10) + b'["node-1"]' + rows)
    sheet, names = Sheet.decode_named(stored)
    assert (names, sheet.line_ids.tolist()) == (["node-1"], [7 * 2**20 + 1, 7 * 2**20 + 2])
    assert (sheet.column("cpu").tolist(), sheet.column("memory").tolist()) == ([30, 12], [5, 6])
    assert list(Sheet.decode_named(stored, ["cpu"])[0].columns) == ["cpu"]


def test_sheets_and_splits_that_zlib_compressed_are_migrated(db):
    for after_s in (0, 3600):
        snapshot(after_s, node(), pod())
    before = objects.costs(by="zone,pod")
    for model, field in ((Cost, "locations"), (Split, "data")):
        for row_id, stored in model.objects.exclude(**{field: b""}).values_list("id", field):
            model.objects.filter(id=row_id).update(**{field: zlib.compress(zstandard.decompress(stored))})
    migration = import_module("costboard.ledger.migrations.0014_costs_by_node_and_container")
    migration.with_zstandard(apps, SimpleNamespace(connection=connection))
    assert objects.costs(by="zone,pod") == before


def test_every_column_has_an_id_of_its_own():
    assert len({sheets.COLUMN_IDS[name] for name in columns.COLUMNS}) == len(columns.COLUMNS)


@pytest.mark.parametrize("header", [1 + (1 << 56), 1 << 55], ids=["format", "column"])
def test_a_sheet_of_a_later_release_is_refused(header):
    with pytest.raises(UserError, match="later release"):
        Sheet.decode(ONE_LINE, struct.pack("<2q", header, 5))


def test_a_third_basis_is_added_to_no_other():
    def costing(nano):
        return Sheet(np.array([1]), {"cpu": np.array([nano])})

    third = Basis(4)
    parts = [(Basis.LIST | Basis.EFFECTIVE, 1), (Basis.LIST, 20), (Basis.EFFECTIVE, 300), (third, 4000)]
    sums = costs.add_by_basis([(bases, costing(nano)) for bases, nano in parts])
    assert [sums[basis].column("cpu")[0] for basis in (Basis.LIST, Basis.EFFECTIVE)] == [21, 301]


def test_an_hours_purchases():
    text = '[[["us-east-1","m5.large","windows","spot","us-east-1a","use1-az4"],3600000,[96,3,null,[2,8192,0]]]]'
    (one,) = read_bought(text)
    assert has(one.item, region="us-east-1", name="m5.large", os="windows", purchase="spot")
    assert has(one.item, zone="us-east-1a", zone_id="use1-az4")
    assert one.milli_seconds == 3600000
    assert has(one.terms, nano=96, source=3, starter_s=None, size=(2, 8192, 0))
    assert read_bought(write_bought([one])) == [one]


def test_an_hours_warnings_and_commitments():
    codes = """unpriced-node pod-without-node unpriced-fargate unpriced-fee unpriced-asset unknown-volume assumed-volume
    other-volume spot-as-on-demand capacity-block disputed unlabelled auto-mode-estimate finished-on-fargate
    no-plan-rate assumed-share frozen starter-price""".split()  # noqa: SIM905
    tallies = read_warnings(msgspec.json.encode([[code, "m5", 60] for code in codes]))
    assert [(one.code, one.subject, one.seconds) for one in tallies] == [(code, "m5", 60) for code in codes]
    assert has(read_drawn('{"1":[250,200,333]}')[1], available=250, used=200, covered=333)


def test_owners_and_pending_pods():
    owner = formats.decode_owner('["ReplicaSet","shop","web-5d",[["app","web"]],["u1","Deployment","web"],true]')
    assert has(owner, kind="ReplicaSet", namespace="shop", name="web-5d", labels=(("app", "web"),), gone=True)
    assert has(owner.controller, uid="u1", kind="Deployment", name="web")
    assert formats.decode_owner(formats.encode_owner(owner)) == owner
    waiting = formats.decode_pending('["shop","db-0",[["app","db"]],"shop/data",false]')
    assert has(waiting, namespace="shop", name="db-0", labels=(("app", "db"),), claims="shop/data", gone=False)


def test_volumes_and_load_balancers():
    def known(text):
        return msgspec.json.decode(text, type=Known)

    fast = known('{"kind":"KnownClass","name":"fast","makes":["io2",4000,250],"iops_per_gib":50}')
    assert has(fast, KIND="StorageClass", name="fast", iops_per_gib=50)
    assert has(fast.makes, type="io2", iops=4000, mibps=250)
    claim = known('{"kind":"KnownClaim","namespace":"shop","name":"data","labels":[["a","b"]]}')
    assert has(claim, KIND="PersistentVolumeClaim", namespace="shop", name="data", labels=(("a", "b"),))
    volume = known(
        '{"kind":"KnownVolume","name":"pv","driver":"ebs","volume_id":"vol-1","gib":8,"storage_class":"fast",'
        '"claim":"shop/data","phase":"Bound","modified":["",0,0],"attributes_class":"gold","made":["gp3",0,0]}'
    )
    assert has(volume, KIND="PersistentVolume", volume_id="vol-1", gib=8, claim="shop/data", attributes_class="gold")
    assert volume.made.type == "gp3"
    front = '"namespace":"shop","name":"web","labels":[],"hostname":"h","type":"nlb"'
    service = known('{"kind":"KnownService",' + front + ',"selector":[["app","web"]]}')
    assert has(service, KIND="Service", hostname="h", type="nlb", selector=(("app", "web"),))
    assert has(known('{"kind":"KnownIngress",' + front + ',"services":["web"]}'), KIND="Ingress", services=("web",))
    front = msgspec.json.decode('["Service","shop","web",1,2,[[["app","web"]]]]', type=Front)
    assert has(front, kind="Service", namespace="shop", name="web", workload_id=1, label_set_id=2)
    assert front.selectors == ((("app", "web"),),)


def test_traits_and_usage():
    written = (
        '{"capabilities":["NET_ADMIN"],"containers":[{"limits":{"cpu":"2"},"name":"a","requests":{"cpu":"1"},'
        '"role":"init"}],"finishes":true,"host_access":["hostPID"],"host_ports":["80/TCP"],"node_affinity":[{}],'
        '"node_selector":{"a":"b"},"os":"linux","overhead":{"cpu":"1"},"pod_affinity":[{}],"pod_anti_affinity":[{}],'
        '"pod_level":{"name":""},"privileged":true,"spread":[{}],"tolerations":[{}],"volumes":["claim"]}'
    )
    for text, record in ((written, PodTraits), ('{"labels":{"a":"b"},"taints":[["k","v","NoSchedule"]]}', NodeTraits)):
        assert msgspec.json.encode(msgspec.json.decode(text, type=record), order="sorted").decode() == text
    excess = msgspec.json.decode("[2,13,40,30]", type=Excess)
    assert has(excess, samples=2, cpu_millicores=13, memory_bytes=40, peak_memory_bytes=30)


def test_ids_are_made_of_what_they_were_made_of(db):
    cluster_id = snapshot(0, node(), pod(labels={"app": "web"}), metrics("web", "1", "1Gi")).cluster_id
    workload_id = content_id(cluster_id, "shop", "Pod", "web")
    label_set_id = content_id([["app", "web"]], [], [])
    assert (Workload.objects.get().id, LabelSet.objects.get().id) == (workload_id, label_set_id)
    line = Line.objects.get(workload=workload_id)
    assert line.digest == content_id(cluster_id, "allocated", "", workload_id, label_set_id, "general", "on-demand")
    series = (workload_id, label_set_id, "app", 1000, 4 * 2**30, 1000, 4 * 2**30, True)
    assert UsageSeries.objects.get().id == content_id(*series)
    assert content_id(2, "shop", "Deployment", "web") == 4624404249165148106  # a row of the released database


def test_a_new_field_changes_only_the_ids_of_records_that_use_it():
    class Grown(NamedTuple):
        name: str
        zone: str = ""
        kind: str = "Pod"

    assert id_parts(Grown("web"), ("kind", "name")) == ["Pod", "web"]
    assert id_parts(Grown("web", "a"), ("kind", "name")) != id_parts(Grown("web", "b"), ("kind", "name"))
