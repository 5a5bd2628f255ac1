from argparse import ArgumentParser
from typing import Any

from clusters.history import capacity_types
from clusters.models import Cluster
from clusters.sources import discovery, eks_search, rights
from clusters.sources.registration import add_cluster, state_account
from costboard.base.aws import parse_account
from costboard.base.errors import UserError
from costboard.cli import discovery as discovery_output
from costboard.cli.base import CostboardCommand, add_format, printable
from costboard.ledger import control_plane
from costboard.ledger.build import bring_all_up
from costboard.ledger.removal import stop_watching
from costboard.maintenance.purge import purge
from costboard.reports.clusters import cluster_row, with_snapshots

_WAYS_IN = ("kubeconfig", "context", "eks_region", "eks_name", "role_arn", "in_cluster", "collector")
_COLUMNS = ("name", "access", "region", "status", "latest_snapshot", "nodes", "pods", "error", "account")


class Command(CostboardCommand):
    help = "Find, add, list and remove clusters."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="register a live cluster, after checking its rights")
        add.add_argument("name")
        add.add_argument("--kubeconfig", default="", metavar="FILE", help="read at every snapshot, never copied")
        add.add_argument("--context", default="", help="default: the one that is current now")
        add.add_argument("--eks-region", default="", metavar="REGION", help="find the cluster by name through AWS")
        add.add_argument("--eks-name", default="", help="its name in EKS (default: NAME)")
        add.add_argument("--role-arn", default="", metavar="ARN", help="an IAM role to assume first")
        add.add_argument("--in-cluster", action="store_true", help="use the service account of Costboard's own pod")
        add.add_argument(
            "--collector", action="store_true", help="a collector reads it; with --eks-region, the server asks EKS too"
        )
        add.add_argument("--account", metavar="ID", help="its AWS account; alone, this changes nothing else")
        add_format(add)
        discover = actions.add_parser("discover", help="find EKS clusters, and say what access each lacks")
        repeated: dict[str, Any] = {"action": "append", "default": []}
        discover.add_argument(
            "--role-arn", **repeated, metavar="ARN", help="one for each account (default: the server's own)"
        )
        discover.add_argument("--region", **repeated, help="may be repeated (default: all that an account has enabled)")
        discover.add_argument("--organization", action="store_true", help="search every account of the Organization")
        discover.add_argument(
            "--role-name", metavar="NAME", help=f"the role in each of those (default: {eks_search.ROLE_NAME})"
        )
        discover.add_argument("--add", action="store_true", help="add those that are new and can be read")
        add_format(discover)
        add_format(actions.add_parser("list", help="show the clusters and their latest snapshots"))
        remove = actions.add_parser("remove", help="stop the snapshots, and keep the history")
        remove.add_argument("name")
        remove.add_argument(
            "--purge",
            action="store_true",
            help="delete its history and upload tokens too; the next statement credits what closed ones charged",
        )
        stating = actions.add_parser("capacity-type", help="say how nodes without a capacity-type label are bought")
        stating.add_argument("name")
        stating.add_argument("group", help="a node group or, for nodes in none, their instance type")
        stating.add_argument("capacity_type", metavar="type", help=", ".join(capacity_types.CHOICES))
        tier = actions.add_parser("control-plane-tier", help="state the control plane's tier, if EKS does not tell it")
        tier.add_argument("name")
        tier.add_argument("tier", help=", ".join(control_plane.TIER_CHOICES))
        tier.add_argument("--since", default="", metavar="TIME", help="when it began (default: for all of history)")
        show = actions.add_parser("rights", help="print the least RBAC, for `kubectl apply -f -`")
        show.add_argument("--iam", action="store_true", help="print the IAM policy for --eks-region instead")

    def handle(self, **options: Any) -> None:
        if options["action"] == "add":
            self._add(options)
        elif options["action"] == "discover":
            self._discover(options)
        elif options["action"] == "list":
            self._list(options["format"])
        elif options["action"] == "remove":
            self._remove(Cluster.objects.named(options["name"]), options["purge"])
        elif options["action"] == "capacity-type":
            cluster = Cluster.objects.named(options["name"])
            self.tell(capacity_types.state_capacity_type(cluster, options["group"], options["capacity_type"]))
        elif options["action"] == "control-plane-tier":
            cluster = Cluster.objects.named(options["name"])
            self.tell(control_plane.state_tier(cluster, options["tier"], options["since"]))
            bring_all_up()
        else:
            self.stdout.write(rights.IAM_POLICY_JSON if options["iam"] else rights.RBAC_YAML)

    def _list(self, output_format: str, **only: str) -> None:
        self.write_rows(output_format, "clusters", _COLUMNS, list(map(cluster_row, with_snapshots(**only))))

    def _add(self, options: dict[str, Any]) -> None:
        account = options["account"] and parse_account(options["account"])
        if account and not any(options[name] for name in _WAYS_IN):
            self._list(options["format"], name=state_account(options["name"], account).name)
            self.tell(f"{options['name']} is in account {account}.")
            bring_all_up()
            return
        try:
            cluster, notes = add_cluster(options["name"], **{name: options[name] for name in _WAYS_IN})
        except rights.RightsError as error:
            raise UserError(f"{error}\n\nThis is all that Costboard needs:\n\n{rights.RBAC_YAML}") from None
        except rights.IamError as error:
            raise UserError(f"{error}\n\nThis is all that a cluster needs:\n\n{rights.IAM_POLICY_JSON}") from None
        if account:
            state_account(cluster.name, account)
        self.warn(notes)
        self._list(options["format"], name=cluster.name)
        if cluster.is_collected:
            self.tell(f"Added {cluster.name}. Its collector needs a token made with `--upload-to {cluster.name}`.")
            return
        self.tell(f"Added {cluster.name}. The running server collects it, and `costboard snapshot` does so once.")

    def _discover(self, options: dict[str, Any]) -> None:
        if options["role_name"] and not options["organization"]:
            raise UserError("--role-name needs --organization.")
        member_role = (options["role_name"] or eks_search.ROLE_NAME) if options["organization"] else None
        search = eks_search.search(options["role_arn"], options["region"], member_role)
        refusals = [printable(discovery_output.unsearched_text(one)) for one in search.unsearched]
        if not search.searched:
            raise UserError("\n".join(["Nothing could be searched.", *refusals]))
        found = discovery.assess(search.clusters)
        if options["add"]:
            found = list(map(discovery.add_if_ready, found))
        rows = list(map(discovery_output.row, found))
        if options["format"] == "json":
            self.write_json(
                {"clusters": rows, "unsearched": list(map(discovery_output.unsearched_row, search.unsearched))}
            )
        elif options["format"] == "csv":
            columns = discovery_output.CSV_COLUMNS
            self.write_csv(columns, ({column: row[column] for column in columns} for row in rows))
        else:
            self.stdout.write(discovery_output.summary(search, found))
            if rows:
                self.stdout.write("")
                headings = discovery_output.HEADINGS
                self.write_table(list(headings.values()), ([row[name] for name in headings] for row in rows))
            for line in discovery_output.advice(found):
                self.stdout.write(printable(line))
        self.warn(refusals)
        if any(one.status == discovery.Status.READY for one in found):
            self.tell("Run this again with --add to add those that are ready.")

    def _remove(self, cluster: Cluster, with_history: bool) -> None:
        if with_history:
            purge(cluster)
            self.tell(f"Deleted {cluster.name} and its history.")
        else:
            stop_watching(cluster)
            self.tell(f"Removed {cluster.name}. Its history stays in reports; --purge deletes it.")
