"""Reading a cluster in rounds, and keeping each round's batch until the server has it."""

import gzip
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import msgspec

from clusters.observation import SAMPLE_EVERY_S, Observation
from clusters.sources import batches, reading, rights
from clusters.sources.api_server import Api, Transport
from clusters.sources.batches import PositionJson
from clusters.sources.reading import Cursors
from costboard.base.clock import MINUTE
from costboard.base.errors import UserError
from costboard.collector.client import BadBatchError, Client, RefusedError

BACKLOG_MIB = 16
_PAGE_SIZE = 100  # the usual 500 would take 30 MiB more
_LEAST_SKEW_S = 1  # less is let be, so that batches keep their distance

logger = logging.getLogger(__name__)


class _Waiting(NamedTuple):
    id: str
    at_s: int  # by the collector's own clock
    is_whole: bool  # it lists everything, and so can follow on from any earlier position
    packed: bytes


class Collector:
    """Its clock starts as the machine's and never jumps. Batches are dated by the server's as they are sent."""

    def __init__(
        self, client: Client, sign_in: Callable[[], Transport], arn: str = "", backlog_bytes: int = BACKLOG_MIB * 2**20
    ) -> None:
        self.every_s = MINUTE
        self.backlog: deque[_Waiting] = deque()
        self._client, self._sign_in, self._arn, self._backlog_bytes = client, sign_in, arn, backlog_bytes
        self._epoch_s = time.time() - time.monotonic()
        self._skew_s = 0  # by which the server's clock is ahead
        self._position: str | None = None  # which the backlog follows on from
        self._cursors = Cursors()  # where the backlog ends
        self._sampled_s = 0
        self._interrupted = True
        self._told: dict[str, str] = {}

    def _now_s(self) -> float:
        return self._epoch_s + time.monotonic()

    def _tell(self, subject: str, text: str, level: int = logging.WARNING) -> None:
        """Only when it is news."""
        if text and text != self._told.get(subject):
            logger.log(level, "%s", text)
        self._told[subject] = text

    def _drop_backlog(self) -> None:
        self.backlog.clear()
        self._cursors = Cursors()

    def _resume(self, server: PositionJson) -> None:
        """Read on from where the server's history ends. What cannot be replayed from there becomes a gap."""
        if self.backlog:
            logger.warning("The server's history has moved, so %d batches are dropped.", len(self.backlog))
            self._drop_backlog()
        self._cursors = Cursors(versions=server["versions"], policies_s=self._cursors.policies_s)
        self._sampled_s = (server["sampled_s"] or 0) - self._skew_s
        self._interrupted = True

    def _set_clock(self, server_s: float, asked_s: float) -> None:
        """The server read its clock at some time between the question and the answer."""
        least_s, most_s = server_s - self._now_s(), server_s - asked_s
        if not least_s - _LEAST_SKEW_S <= self._skew_s <= most_s + _LEAST_SKEW_S:
            self._skew_s = round(least_s)

    def _follow(self, call: Callable[[], PositionJson]) -> None:
        """Make a call. Then drop what the server has already, or what it can no longer take."""
        asked_s, server = self._now_s(), call()
        self._set_clock(server["now_s"], asked_s)
        self.every_s = max(1, server["every_s"])
        if server["position"] == self._position:
            return
        self._position, first = server["position"], next(iter(self.backlog), None)
        if first and first.id == self._position:
            self.backlog.popleft()
        elif not (first and first.is_whole and first.at_s + self._skew_s > (server["latest_s"] or 0)):
            self._resume(server)

    def _observe(self) -> _Waiting:
        began_s = self._now_s()
        with closing(Api(self._sign_in, _PAGE_SIZE)) as api:
            uid = rights.identify(api)
            same = self._cursors.cluster_uid in ("", uid)
            cursors = msgspec.structs.replace(self._cursors if same else Cursors(), cluster_uid=uid)
            is_whole = not cursors.versions
            seen = Observation(int(self._now_s()), interrupted=self._interrupted)
            reading.read_changes(api, cursors, seen, seen.at_s - self._sampled_s >= SAMPLE_EVERY_S)
            seen.server_version = reading.server_version(api)
            batch = batches.to_batch(secrets.token_hex(8), seen, cursors)
            batch.issuer, batch.arn = reading.oidc_issuer(api), self._arn
        batch.duration_ms = round((self._now_s() - began_s) * 1000)
        packed = gzip.compress(msgspec.json.encode(batch))
        self._cursors, self._interrupted = cursors, False
        self._sampled_s = seen.at_s if seen.usage else self._sampled_s
        for note in seen.notes:
            self._tell(note[:20], note)
        return _Waiting(batch.id, seen.at_s, is_whole, packed)

    def _is_full(self) -> bool:
        return sum(len(one.packed) for one in self.backlog) >= self._backlog_bytes

    def _read(self) -> str:
        """Returns why it failed. Each batch builds on the one before, so a full backlog keeps its oldest."""
        if self._is_full():
            self._tell("backlog", "The backlog is full, so the cluster is not read until the server takes some of it.")
            self._interrupted = True
            return ""
        self._tell("backlog", "")
        try:
            self.backlog.append(self._observe())
        except UserError as error:
            self._tell("cluster", str(error))
            return str(error)
        self._tell("cluster", "")
        return ""

    def _send(self, until_s: float) -> None:
        """At least one batch, and more until the next reading is due."""
        while self.backlog and self._position:
            first = self.backlog[0]
            try:
                self._follow(partial(self._client.send, first.packed, self._position, first.at_s + self._skew_s))
            except BadBatchError:
                self._drop_backlog()
                self._position = None
                raise
            except UserError as error:
                self._client.check_in(f"The collector could not deliver a batch. {error}")
                raise
            if self._now_s() >= until_s:
                return

    def _note_outage(self, error: UserError) -> None:
        self._tell("server", str(error))
        self._interrupted = True  # waiting for it may have cost events

    def _check_in(self) -> bool:
        try:
            self._follow(self._client.check_in)
        except UserError as error:
            if isinstance(error, RefusedError) and "server" not in self._told:
                raise  # at the start, nothing is lost by stopping
            self._note_outage(error)
            return False
        return True

    def _deliver(self, until_s: float, failure: str = "") -> bool:
        try:
            self._send(until_s)
            if failure:
                self._client.check_in(failure)
        except UserError as error:
            self._note_outage(error)
            return False
        self._tell("server", f"Reporting to {self._client.url}.", logging.INFO)
        return True

    def run_round(self) -> float:
        """Returns the seconds until the next is due."""
        began_s = self._now_s()
        is_up = self._check_in()
        if is_up and self._is_full():
            is_up = self._deliver(began_s + self.every_s)
        failure = self._read()
        if is_up:
            self._deliver(began_s + self.every_s, failure)
        return began_s + self.every_s - self._now_s()
