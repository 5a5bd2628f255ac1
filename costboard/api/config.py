"""The configuration file."""

from typing import Annotated, NotRequired, TypedDict

from rest_framework.request import Request

from costboard.api import routes
from costboard.api.bodies import read_body
from costboard.base.json_types import doc
from costboard.config import applying, secrets
from costboard.config.document import MAX_BYTES, Document
from costboard.config.outcome import ConfigOutcomeJson
from costboard.teams.access import Role

_EXAMPLE = "teams:\n  - name: checkout\n    cost_centre: CC-100\n"


class ConfigFileJson(TypedDict):
    file: Annotated[str, doc("YAML. `costboard config schema` prints its JSON Schema.", _EXAMPLE)]


class NewConfigFileJson(ConfigFileJson):
    name: NotRequired[Annotated[str, doc("What errors call it.", "costboard.yaml")]]
    secrets: NotRequired[Annotated[dict[str, str], doc("The values of the variables that it names.")]]


@routes.get("config/", "Export the configuration", Role.ADMINISTRATOR)
def export_configuration(request: Request) -> ConfigFileJson:
    """It holds no secret, and can be sent back as it is."""
    return {"file": applying.export()}


@routes.put(
    "config/",
    "Apply a configuration",
    parameters={
        "prune": Annotated[bool, doc("Remove what the file does not list.")],
        "dry_run": Annotated[bool, doc("Only say what would change.")],
    },
    body=NewConfigFileJson,
    example={"file": _EXAMPLE},
    files={"application/yaml": {"type": "string"}},
    errors=[409],
)
def apply_configuration(request: Request) -> ConfigOutcomeJson:
    """Whole or not at all. The body is the file, or JSON that holds it and its secrets.

    A variable that is not sent is taken from the server only if its name begins with COSTBOARD_WEBHOOK_.
    """
    prune, dry_run = routes.is_set(request, "prune"), routes.is_set(request, "dry_run")
    if request.content_type.lower().startswith(routes.JSON):
        body = dict(request.data)
        document, sent = Document(body.get("name", "The file")[:200], body["file"].encode()), body.get("secrets", {})
    else:
        document, sent = Document("The file", read_body(request, MAX_BYTES)), {}
    secret, user_id = secrets.of_caller(sent), request.user.pk
    return applying.apply(document, secret, prune=prune, dry_run=dry_run, on_server=False, asked_by=user_id)
