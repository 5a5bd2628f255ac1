"""Requests to one API server: raw, compressed, each with an end, and with kubectl's TLS, proxy and impersonation."""

import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote

import msgspec
import urllib3

from clusters.sources.kubeconfig import Context
from costboard.base.clock import MINUTE, duration_text
from costboard.base.errors import UserError

CONNECTIONS = 32
_Text = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f]*\Z")]


class Transport(NamedTuple):
    url: str
    pool: urllib3.PoolManager
    authorization: str
    impersonation: tuple[tuple[str, str], ...]  # headers


class _Impersonation(msgspec.Struct):
    user: _Text = msgspec.field(name="as", default="")
    uid: _Text = msgspec.field(name="as-uid", default="")
    groups: list[_Text] = msgspec.field(name="as-groups", default=[])
    extra: dict[str, list[_Text]] = msgspec.field(name="as-user-extra", default={})


def impersonation(context: Context) -> tuple[tuple[str, str], ...]:
    try:
        asked = msgspec.convert(context.user, _Impersonation)
    except msgspec.ValidationError as error:
        raise UserError(f"The impersonation of the context {context.name!r} is not valid: {error}.") from None
    if not asked.user and (asked.uid or asked.groups or asked.extra):
        raise UserError(f"The context {context.name!r} impersonates no user. Give it `as`.")
    headers = [("User", asked.user), ("Uid", asked.uid), *(("Group", group) for group in asked.groups)]
    headers += [(f"Extra-{quote(key, safe='')}", value) for key, values in asked.extra.items() for value in values]
    # Headers are sent as Latin-1, and the server reads them as UTF-8.
    return tuple((f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in headers if value)


def _tls(configuration: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # Older EKS clusters' certificates lack the key identifiers that Python demands from 3.13 on. kubectl does not.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    context.check_hostname = configuration.verify_ssl
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")  # so it never prompts
    return context


def open_transport(configuration: Any, impersonating: tuple[tuple[str, str], ...] = ()) -> Transport:
    """From a `kubernetes.client.Configuration`, whose files are not needed afterwards."""
    from kubernetes.client.rest import RESTClientObject

    try:
        tls = configuration.proxy_ssl_context = _tls(configuration)
    except OSError as error:
        raise UserError(f"The cluster's certificates cannot be read: {error}.") from None
    configuration.ssl_ca_cert = configuration.cert_file = configuration.key_file = None
    configuration.connection_pool_maxsize = CONNECTIONS
    if configuration.proxy:  # kubectl has the proxy resolve names, since a private endpoint's is known only there
        configuration.proxy = re.sub("^socks5:", "socks5h:", configuration.proxy)
    try:
        urllib3.util.parse_url(configuration.host)
        pool = RESTClientObject(configuration).pool_manager
    except ValueError:
        raise UserError(
            "The API server's address is not an HTTP or HTTPS URL, or its proxy's is none of those or SOCKS5."
        ) from None
    pool.connection_pool_kw["ssl_context"] = tls
    return Transport(configuration.host, pool, next(iter(configuration.api_key.values()), "").strip(), impersonating)


PAGE_SIZE = 500
CONNECT_TIMEOUT_S = 10
READ_TIMEOUT_S = 30
DEADLINE_S = 15 * MINUTE  # for all requests of one snapshot
BUSY_TRIES = 6
LONGEST_PAUSE_S = 30
MAX_ANSWER_BYTES = 2**30  # of one page or event, unpacked


class StatusError(UserError):
    """The server answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UnreachableError(UserError):
    """The server did not answer."""


class BrokenAnswerError(UserError):
    """An answer stopped halfway, or is not what an API server sends."""


class ApiStatus(msgspec.Struct):
    code: int = 0
    message: str = ""


class Api:
    """May be used from several threads. `sign_in` opens a transport with new credentials."""

    def __init__(self, sign_in: Callable[[], Transport], page_size: int | None = None) -> None:
        self.page_size = page_size or PAGE_SIZE  # so many whole objects are in memory at once
        self._sign_in = sign_in
        self._deadline = time.monotonic() + DEADLINE_S
        self._closed = threading.Event()
        self._renewing = threading.Lock()
        self._transport = sign_in()
        self._server = f"The API server at {urllib3.util.parse_url(self._transport.url).netloc}"

    def close(self) -> None:
        """Requests that other threads are still making fail at their next step."""
        self._closed.set()
        self._transport.pool.clear()

    def read(self, path: str, accept: str, **query: object) -> bytes:
        with self._answer(path, accept, query) as chunks:
            return self._whole(chunks)

    @contextmanager
    def lines(self, path: str, accept: str, **query: object) -> Iterator[Iterator[bytes]]:
        """The complete lines of an answer, as they arrive."""

        def split(chunks: Iterator[bytes]) -> Iterator[bytes]:
            rest = b""
            for chunk in chunks:
                *complete, rest = (rest + chunk).split(b"\n")
                self._check_size(len(rest))
                yield from filter(None, complete)

        with self._answer(path, accept, query) as chunks:
            yield split(chunks)

    def broken(self, path: str) -> BrokenAnswerError:
        return BrokenAnswerError(f"{self._server} sent an answer for {path} that is cut short or not from Kubernetes.")

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > MAX_ANSWER_BYTES:
            raise UserError(f"{self._server} sent more than {MAX_ANSWER_BYTES // 2**20:,} MiB in one piece.")

    def _whole(self, chunks: Iterator[bytes]) -> bytes:
        body = bytearray()
        for chunk in chunks:
            body += chunk
            self._check_size(len(body))
        return bytes(body)

    def _check_time(self) -> None:
        if self._closed.is_set() or time.monotonic() > self._deadline:
            raise UserError(f"{self._server} could not be read within {duration_text(DEADLINE_S)}.")

    def _chunks(self, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        while chunk := response.read1(2**18, decode_content=True):
            self._check_time()
            yield chunk

    @contextmanager
    def _answer(self, path: str, accept: str, query: dict[str, object]) -> Iterator[Iterator[bytes]]:
        errors = urllib3.exceptions
        try:
            response = self._successful(path, accept, {name: str(value) for name, value in query.items() if value})
            try:
                yield self._chunks(response)
            finally:
                response.close()
                response.release_conn()
        except errors.NewConnectionError as error:
            cause = getattr(error.__cause__, "strerror", None) or "no connection"
            raise UnreachableError(f"{self._server} cannot be reached: {cause}.") from None
        except errors.TimeoutError as error:
            waited_s = CONNECT_TIMEOUT_S if isinstance(error, errors.ConnectTimeoutError) else READ_TIMEOUT_S
            raise UnreachableError(f"{self._server} timed out: no answer within {duration_text(waited_s)}.") from None
        except errors.SSLError as error:
            raise UserError(f"{self._server} failed the TLS check. Are the certificates right? {error}") from None
        except (errors.ProtocolError, errors.DecodeError):
            raise self.broken(path) from None
        except errors.HTTPError as error:  # the text of these may hold a proxy's password
            raise UnreachableError(f"{self._server} cannot be reached ({type(error).__name__}).") from None

    def _send(self, transport: Transport, path: str, accept: str, query: dict[str, str]) -> urllib3.BaseHTTPResponse:
        self._check_time()
        headers = urllib3.HTTPHeaderDict(transport.impersonation)
        headers.update({"Accept": accept, "Accept-Encoding": "gzip", "User-Agent": "costboard"})
        if authorization := transport.authorization:
            if not (authorization.isascii() and authorization.isprintable()):
                raise UserError("The cluster's token holds a line break or another character that no token has.")
            headers["Authorization"] = authorization
        return transport.pool.request(
            "GET",
            transport.url + path,
            fields=query,
            headers=headers,
            timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT_S, read=READ_TIMEOUT_S),
            retries=False,
            preload_content=False,
        )

    def _successful(self, path: str, accept: str, query: dict[str, str]) -> urllib3.BaseHTTPResponse:
        renewed, tries = False, 0
        while True:
            transport = self._transport
            response = self._send(transport, path, accept, query)
            if response.status == HTTPStatus.OK:
                return response
            body = self._whole(self._chunks(response))
            tries += 1
            if response.status == HTTPStatus.UNAUTHORIZED and not renewed:
                renewed = True
                with self._renewing:
                    if self._transport is transport:  # or another thread has just done it
                        self._transport = self._sign_in()
                        transport.pool.clear()
            elif response.status == HTTPStatus.TOO_MANY_REQUESTS and tries < BUSY_TRIES:
                asked = response.headers.get("Retry-After", "")
                self._closed.wait(min(int(asked) if asked.isdecimal() else tries, LONGEST_PAUSE_S))
            else:
                raise StatusError(self._refusal(path, response.status, body, transport.authorization), response.status)

    def _refusal(self, path: str, status: int, body: bytes, authorization: str) -> str:
        if status == HTTPStatus.UNAUTHORIZED:
            return (
                f"{self._server} does not accept the credentials (401 Unauthorized). "
                "They may have expired or, on EKS, have no access entry."
            )
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return f"{self._server} is too busy: it answered 429 Too Many Requests {BUSY_TRIES} times in a row."
        told = ""
        with suppress(msgspec.DecodeError):
            told = msgspec.json.decode(body, type=ApiStatus).message
        if authorization:
            told = told.replace(authorization.split()[-1], "[token]")
        told = "".join(filter(str.isprintable, told[:300])).rstrip(".")
        return f"{self._server} answered {status} for {path}{told and f': {told}'}."
