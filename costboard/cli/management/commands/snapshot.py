from argparse import ArgumentParser
from typing import Any

from clusters.kube import documents
from clusters.models import Cluster, Snapshot
from clusters.sources import kubectl_files
from clusters.sources.live import snapshot_live
from costboard.base.clock import parse_time, rfc3339
from costboard.base.errors import UserError
from costboard.base.files import read_file
from costboard.cli.base import CostboardCommand, add_format
from costboard.ledger.build import bring_all_up
from costboard.ledger.needed_prices import fetch_missing_prices


class Command(CostboardCommand):
    help = "Take one snapshot, live or from kubectl output, and bring the ledger up to it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", nargs="?", help="the cluster; without it, every live cluster")
        parser.add_argument("--file", action="extend", nargs="+", default=[], help="kubectl output, or - for stdin")
        parser.add_argument("--at", help="when the files were saved (default: now)")
        parser.add_argument("--namespace", action="append", default=[], help="the files cover only this namespace")
        parser.add_argument("--region", default="", help="for Fargate pods whose nodes are not in the files")
        parser.add_argument("--rebuilt", action="store_true", help="the files are of a cluster that replaces this one")
        parser.add_argument("--resume", action="store_true", help="count a removed cluster again")
        parser.add_argument("--force", action="store_true", help="take files that look like a part of the cluster")
        add_format(parser)

    def handle(self, **options: Any) -> None:
        rows, failures = [], []
        if options["file"]:
            rows.append(self._finish(self._from_files(options)))
        else:
            clusters = self._live_clusters(options)
            for cluster in clusters:
                try:
                    rows.append(self._finish(snapshot_live(cluster), named=len(clusters) > 1))
                except UserError as error:
                    failures.append(f"{cluster.name}: {error}")
        if rows:
            self.write_rows(options["format"], "snapshots", ("cluster", "at", "nodes", "pods"), rows)
        if failures:
            raise UserError("\n".join(failures))

    def _finish(self, snapshot: Snapshot, named: bool = False) -> dict[str, Any]:
        bring_all_up()  # the others too, since they may share a commitment with it
        fetch_missing_prices(snapshot.cluster, self.tell)
        name = snapshot.cluster.name
        self.warn(f"{name}: {note}" if named else note for note in snapshot.notes)
        return {"cluster": name, "at": rfc3339(snapshot.at_s), "nodes": snapshot.nodes, "pods": snapshot.pods}

    def _live_clusters(self, options: dict[str, Any]) -> list[Cluster]:
        for flag in ("at", "namespace", "region", *kubectl_files.Consent._fields):
            if options[flag]:
                raise UserError(f"--{flag} needs --file. A live snapshot is of the whole cluster, now.")
        if options["name"]:
            return [Cluster.objects.named(options["name"])]
        if clusters := list(Cluster.objects.read_by_server()):
            return clusters
        if Cluster.objects.live().exists():
            raise UserError("Every connected cluster has a collector, which takes its snapshots.")
        raise UserError("No cluster is connected. Run `costboard cluster add`, or give a NAME and --file.")

    def _from_files(self, options: dict[str, Any]) -> Snapshot:
        if not options["name"]:
            raise UserError("Name the cluster first: costboard snapshot NAME --file FILE.")
        try:
            return kubectl_files.snapshot_files(
                options["name"],
                (read_file(path, documents.MAX_BYTES) for path in options["file"]),
                parse_time(options["at"], "at") if options["at"] else None,
                [name.strip() for names in options["namespace"] for name in names.split(",") if name.strip()],
                options["region"],
                **{flag: options[flag] for flag in kubectl_files.Consent._fields},
            )
        except UserError as error:
            if error.field in kubectl_files.Consent._fields:
                raise UserError(f"{str(error).removesuffix('.')} (--{error.field}).") from None
            raise
