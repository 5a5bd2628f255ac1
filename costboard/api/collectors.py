from typing import Annotated, NotRequired, TypedDict

from django.conf import settings
from rest_framework.request import Request

from clusters.history.duplicate_clusters import DuplicateClusterError
from clusters.sources import batches, collected
from clusters.sources.batches import PROTOCOL, PositionJson
from costboard.api import routes
from costboard.api.auth import uploaders_too
from costboard.api.bodies import BINARY, read_body
from costboard.base.errors import UserError
from costboard.base.json_types import doc

_Protocol = Annotated[int, doc("The collector's version of the protocol, which must be the server's.", PROTOCOL)]


class CheckInJson(TypedDict):
    protocol: _Protocol
    error: NotRequired[Annotated[str, doc("Why it could not read the cluster, or deliver its latest batch.")]]


def _whole_number(request: Request, name: str) -> int:
    if not ((text := request.query_params[name]).isdecimal() and len(text) < 12):
        raise UserError(f"{name} must be a whole number.", name)
    return int(text)


@routes.post("clusters/<str:name>/check-ins/", "Check in as a collector", example={"protocol": PROTOCOL})
@uploaders_too
def check_in_collector(request: Request, name: str, body: CheckInJson) -> PositionJson:
    """For `costboard collect`, which calls it before each reading. A new name adds a cluster.

    It needs an administrator, or this cluster's upload token.
    """
    return collected.check_in(name, body["protocol"], body.get("error", ""))


@routes.post(
    "clusters/<str:name>/batches/",
    "Send a collector's batch",
    parameters={
        "protocol": _Protocol,
        "follows": routes.text("The position that it follows on from.", "5f0c1e9a"),
        "at": Annotated[int, doc("When it was read, by the server's clock, in seconds since 1970.", 1777627800)],
    },
    required=["protocol", "follows", "at"],
    files={"application/octet-stream": BINARY | {"examples": ['{"id": "77d2b6c4"}']}},
)
@uploaders_too
def send_batch(request: Request, name: str) -> PositionJson:
    """For `costboard collect`. The form of the body belongs to the protocol, and is not for other programs.

    It is stored only if `follows` is the cluster's position, and the new position is then the batch's id. The body may
    have `Content-Encoding: gzip`. The limit is 256 MiB unpacked, or the server's own if that is less.
    """
    protocol, at_s = _whole_number(request, "protocol"), _whole_number(request, "at")
    body = read_body(request, min(batches.MAX_BYTES, settings.MAX_UPLOAD_BYTES))
    try:
        return collected.store(name, protocol, request.query_params["follows"], at_s, body)
    except DuplicateClusterError:
        raise UserError("This cluster has another name already, which the Status page tells.", "name") from None
