from argparse import ArgumentParser
from typing import Any

from costboard.base.warnings import Audience, sentences
from costboard.cli.base import CostboardCommand, add_format
from costboard.reports.team_changes import unknown_team_warnings
from costboard.teams import people
from costboard.teams.models import Token


class Command(CostboardCommand):
    help = "Create, list and revoke API tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser(
            "create", help="print a new token, for `Authorization: Bearer`; by default it only reads"
        )
        create.add_argument("name")
        create.add_argument("--admin", action="store_true", help="let it do what an administrator can")
        create.add_argument("--team", help="let it read this team's costs alone")
        create.add_argument(
            "--upload-to", metavar="CLUSTER", help="let it upload this cluster's snapshots, and no more"
        )
        create.add_argument("--expires", metavar="WHEN", help="a time, or a number of days (default: never)")
        create.add_argument(
            "--owner",
            default="command line",
            help="whom to ask about it; a user's token works only while they may do the same",
        )
        add_format(actions.add_parser("list", help="show the tokens, without their secrets"))
        actions.add_parser("revoke", help="stop a token from working").add_argument("token", metavar="ID_OR_NAME")

    def handle(self, **options: Any) -> None:
        if options["action"] == "create":
            warnings = unknown_team_warnings((options["team"] or "").strip())
            asked = {name: options[name] for name in ("name", "team", "upload_to", "expires", "owner", "admin")}
            self.stdout.write(people.create_token(**asked))
            self.warn(f"{text} The token reads nothing for now." for text in sentences(warnings, Audience.TERMINAL))
        elif options["action"] == "list":
            rows = list(map(people.token_json, Token.objects.order_by("id")))
            self.write_rows(options["format"], "tokens", people.TOKEN_COLUMNS, rows)
        else:
            people.revoke_token(token := people.find_token(options["token"]))
            self.tell(f"Revoked {token.name}.")
