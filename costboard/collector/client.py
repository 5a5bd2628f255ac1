"""The collector's calls to the Costboard server."""

from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
import requests

from clusters.sources.batches import MAX_NOTE, PROTOCOL, PositionJson
from costboard.base.environment import secret
from costboard.base.errors import UserError
from costboard.base.hosts import is_loopback

CONNECT_TIMEOUT_S = 10
CHECK_IN_TIMEOUT_S = 20
BATCH_TIMEOUT_S = 60
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class UnavailableError(UserError):
    """The server did not answer, or failed. It may have stored what was sent."""


class RefusedError(UserError):
    """Somebody has to put something right."""


class BadBatchError(RefusedError):
    """The server will never take this batch."""


class _Cause(msgspec.Struct):
    message: str


class _Refusal(msgspec.Struct):
    error: _Cause


def token() -> str:
    """Read for each call, so that a new one in COSTBOARD_TOKEN_FILE needs no restart, which would lose the backlog."""
    if not (found := secret("COSTBOARD_TOKEN")):
        raise RefusedError("Set COSTBOARD_TOKEN to a token from `costboard token create NAME --upload-to CLUSTER`.")
    if not (found.isascii() and found.isprintable()):
        raise RefusedError("COSTBOARD_TOKEN holds a line break or another character that no token has.")
    return found


def _sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
    request.headers["Authorization"] = f"Bearer {token()}"
    return request


def _check_address(url: str, allow_http: bool) -> bool:
    """Returns whether it is of this machine. Errors never repeat it, as it may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or {*"@?#"} & {*url}:
            raise ValueError
    except ValueError:
        raise UserError("--to is not an address such as https://costs.example.com.") from None
    is_local = is_loopback(parts.hostname)
    if parts.scheme == "http" and not (is_local or allow_http):
        raise UserError("Over http:// the token would travel unencrypted. Use https://, or give --allow-http.")
    return is_local


def _told(response: requests.Response) -> str:
    """Costboard's own words, which a proxy's answer lacks."""
    try:
        message = msgspec.json.decode(response.content, type=_Refusal).error.message
    except msgspec.DecodeError:
        return ""
    return "".join(filter(str.isprintable, message[:MAX_NOTE]))


class Client:
    def __init__(self, url: str, cluster: str, allow_http: bool = False) -> None:
        is_local = _check_address(url, allow_http)
        self.url = url.rstrip("/")
        self._root = f"{self.url}/api/v1/clusters/{quote(cluster, safe='')}"
        self.session = requests.Session()
        self.session.auth = _sign  # a plain header would give way to ~/.netrc
        self.session.trust_env = not (is_local and url.startswith("http:"))  # or a proxy would see the token
        # A connection that waits a minute meets a load balancer's idle timeout just as it is used again.
        self.session.headers.update({"User-Agent": "costboard-collector", "Connection": "close"})

    def check_in(self, error: str = "") -> PositionJson:
        body = {"protocol": PROTOCOL, **({"error": error[:MAX_NOTE]} if error else {})}
        return self._answer(self._post("check-ins", CHECK_IN_TIMEOUT_S, json=body))

    def send(self, packed: bytes, follows: str, at_s: int) -> PositionJson:
        query = {"protocol": PROTOCOL, "follows": follows, "at": at_s}
        headers = {"Content-Type": "application/octet-stream", "Content-Encoding": "gzip"}
        response = self._post("batches", BATCH_TIMEOUT_S, params=query, data=packed, headers=headers)
        if response.status_code == HTTPStatus.BAD_REQUEST and (told := _told(response)):
            raise BadBatchError(told)
        return self._answer(response)

    def _post(self, route: str, timeout_s: int, **request: Any) -> requests.Response:
        timeouts_s = CONNECT_TIMEOUT_S, timeout_s
        try:
            return self.session.post(f"{self._root}/{route}/", timeout=timeouts_s, allow_redirects=False, **request)
        except requests.exceptions.SSLError:
            fix = "If its certificate is from an authority of your own, name that one's file in REQUESTS_CA_BUNDLE."
            raise RefusedError(f"{self.url} failed the TLS check. {fix}") from None
        except requests.RequestException as error:  # the text of these may hold a proxy's password
            raise UnavailableError(f"{self.url} cannot be reached ({type(error).__name__}).") from None
        except OSError as error:  # of REQUESTS_CA_BUNDLE
            raise RefusedError(f"{error}.") from None

    def _answer(self, response: requests.Response) -> PositionJson:
        status = response.status_code
        if status == HTTPStatus.OK:
            try:
                return msgspec.json.decode(response.content, type=PositionJson)
            except msgspec.DecodeError:
                raise RefusedError(f"{self.url} does not answer as Costboard does.") from None
        if response.is_redirect:
            raise RefusedError(
                f"{self.url} answered with a redirect ({status}), which the token does not follow. Give the final "
                "address, and let /api/ pass any sign-in that stands before Costboard."
            )
        advice: dict[int, str] = {
            HTTPStatus.FORBIDDEN: "The token must be made with --upload-to and this cluster's name.",
            HTTPStatus.NOT_FOUND: "Check the address. A server that is older than collectors needs an upgrade.",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "Raise COSTBOARD_MAX_UPLOAD_MIB, or the limit of a proxy.",
        }
        text = " ".join(filter(None, (f"{self.url} answered {status}.", _told(response), advice.get(status))))
        is_passing = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING
        raise (UnavailableError if is_passing else RefusedError)(text)
