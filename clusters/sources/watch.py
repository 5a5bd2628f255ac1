"""What changed in one kind since the last snapshot: replayed from a watch where it can be, or else listed in pages.

A watch never says that it has caught up, and neither silence nor its closing shows that it has. So the version
to reach is fixed beforehand, and a replay counts as complete only once an event or a bookmark carries it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec

from clusters.kube import objects
from clusters.kube.reader import Reader
from clusters.observation import Observation
from clusters.sources.api_server import Api, ApiStatus, BrokenAnswerError, StatusError
from clusters.sources.kinds import COLLECTED, DISCOVERED, NAMESPACES, ApiKind
from costboard.base import memory
from costboard.base.errors import UserError


class Names(objects.KubeStruct, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    continue_token: str = msgspec.field(name="continue", default="")

    @property
    def version(self) -> int:
        """The resource version, which counts the cluster's changes. Zero where it is not a number."""
        return int(self.resource_version) if self.resource_version.isdecimal() else 0


class ObjectIdentity(objects.KubeStruct, frozen=True):
    """As much of an object as can be read even if the rest is malformed."""

    metadata: Names = Names()


class Page(msgspec.Struct):
    items: list[msgspec.Raw] | None  # required, so that no other JSON passes for an empty cluster
    metadata: Names = Names()


class _Version(msgspec.Struct):
    version: str


class _Entry(msgspec.Struct):
    name: str
    versions: list[_Version] = []  # of a group, the preferred one first


class _Discovery(msgspec.Struct):
    groups: list[_Entry] = []
    resources: list[_Entry] = []


_decode_page = msgspec.json.Decoder(Page).decode
_decode_named = msgspec.json.Decoder(ObjectIdentity).decode


def names_of(raw: msgspec.Raw) -> Names:
    try:
        return _decode_named(raw).metadata
    except (msgspec.DecodeError, UnicodeError):
        return Names()


def accept(kind: ApiKind, suffix: str = "") -> str:
    """Where only metadata is read, the server is asked to leave the rest out."""
    if objects.KINDS[kind.name] is objects.Object:
        return f"application/json;as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1,application/json"
    return "application/json"


def page(api: Api, kind: ApiKind, whole: bool = False, **query: Any) -> Page:
    try:
        return _decode_page(api.read(kind.path, "application/json" if whole else accept(kind, "List"), **query))
    except msgspec.DecodeError:
        raise api.broken(kind.path) from None


def pages(api: Api, kind: ApiKind, whole: bool = False) -> Iterator[Page]:
    token = ""
    while True:
        yield (current := page(api, kind, whole, limit=api.page_size, **{"continue": token}))
        if current.metadata.continue_token == token != "":
            raise api.broken(kind.path)
        if not (token := current.metadata.continue_token):
            return


def cluster_uid(api: Api) -> str:
    """Kubernetes has no id for a cluster, but its kube-system namespace can never be deleted."""
    found = map(names_of, page(api, NAMESPACES, fieldSelector="metadata.name=kube-system").items or ())
    return next((names.uid for names in found if names.name == "kube-system"), "")


def _discover(api: Api, path: str) -> _Discovery:
    try:
        return msgspec.json.decode(api.read(path, "application/json"), type=_Discovery)
    except msgspec.DecodeError:
        raise api.broken(path) from None


def served_kinds(api: Api) -> list[ApiKind]:
    """Those that the cluster has, each in its version there. Trying cannot tell: RBAC refuses absent kinds too."""
    versions: dict[tuple[str, str], str] = {}
    try:
        for group in _discover(api, "/apis").groups:
            for one in group.versions if any(kind.group == group.name for kind in DISCOVERED) else ():
                for resource in _discover(api, f"/apis/{group.name}/{one.version}").resources:
                    versions.setdefault((group.name, resource.name), one.version)
    except StatusError as error:
        if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise
        return list(COLLECTED)  # a proxy hides the answer, so each is tried after all
    found = (kind._replace(version=v) for kind in DISCOVERED if (v := versions.get((kind.group, kind.resource))))
    return [*(kind for kind in COLLECTED if kind not in DISCOVERED), *found]


WATCH_S = 3  # the server sends a bookmark two seconds before a watch times out
IDLE_WATCHES = 3
LIST_TRIES = 3
_PAGES_OF_EVENTS = 4  # taken in at once


class Event(msgspec.Struct):
    type: str
    object: msgspec.Raw

    @property
    def gone(self) -> bool:
        return self.type == "DELETED"


_decode_event = msgspec.json.Decoder(Event).decode


class KindChanges:
    """Has an observation to itself, so that kinds can be read in threads and a false start thrown away."""

    def __init__(self, api: Api, kind: ApiKind, version: int = 0, unread: dict[str, str] | None = None) -> None:
        self.kind = kind
        self.version = version  # everything up to here has been seen
        self.unread = dict(unread or {})  # by UID: the objects that exist but are malformed, and how
        self.seen = Observation(0)
        self.replayed = False
        self.watch_refused = False
        self._api = api
        self._reader = Reader(self.seen)
        self._decode = msgspec.json.Decoder(objects.KINDS[kind.name]).decode
        self._target: int | None = None
        self._missed_an_end = False

    def aim(self) -> None:
        """Fix the version that the replay must reach, or zero if there can be no replay."""
        self._target = 0
        if not self.version:
            return
        with suppress(StatusError):  # if it lasts, the list will meet it too
            # A consistent read makes the watch cache catch up with etcd (since Kubernetes 1.31). Its version counts
            # every kind's changes, so no event of this kind need ever reach it; the cache's own version is reached.
            stored = page(self._api, self.kind, limit=1).metadata.version
            cached = page(self._api, self.kind, resourceVersion="0", fieldSelector="metadata.name=-")
            if stored >= self.version:  # or etcd was restored from a backup
                self._target = cached.metadata.version

    def read(self) -> None:
        if self._target is None:
            self.aim()
        if self._target:
            self.replayed = self._replay(self._target) and not self._missed_an_end
        if not self.replayed:
            self._list()

    def _add(self, raw: msgspec.Raw, gone: bool = False) -> bool:
        """Whether it could be read."""
        try:
            item = self._decode(raw)
            self._reader.add(self.kind.name, item, gone)
        except Exception as error:  # whatever one object holds, the others must still be counted
            names = names_of(raw)
            label = f"{self.kind.name} {'/'.join(filter(None, (names.namespace, names.name))) or 'without a name'}"
            known = isinstance(error, UserError | msgspec.DecodeError)
            cause = str(error).removeprefix(f"{self.kind.name} {names.name}: ") if known else type(error).__name__
            self.unread[names.uid] = f"{label}: {cause[:200].rstrip('.')}"
            self._missed_an_end |= gone
            return False
        self.unread.pop(item.metadata.uid, None)
        return True

    def _add_events(self, by_object: Iterable[list[Event]]) -> None:
        """A pod has several as it starts or stops. The last replaces the others, unless it is malformed."""
        for events in by_object:
            if not self._add(events[-1].object, events[-1].gone):
                for event in events:
                    self._add(event.object, event.gone)

    def _replay(self, target: int) -> bool:
        idle = 0
        while self.version < target and idle < IDLE_WATCHES:
            before = self.version
            try:
                with suppress(BrokenAnswerError):  # the next watch resumes after the last whole event
                    self._watch(target)
            except StatusError as error:  # 410, as a rule: the server no longer holds those events
                self.watch_refused = error.status == HTTPStatus.FORBIDDEN
                return False
            idle = idle + 1 if self.version == before else 0
        return self.version >= target

    def _watch(self, target: int) -> None:
        waiting: dict[str, list[Event]] = defaultdict(list)
        try:
            for number, (names, event) in enumerate(self._events(target), 1):
                waiting[names.uid or names.resource_version].append(event)
                if number % (_PAGES_OF_EVENTS * self._api.page_size) == 0:
                    self._add_events(waiting.values())
                    waiting.clear()
        finally:  # a watch that breaks off resumes after them
            self._add_events(waiting.values())

    def _events(self, target: int) -> Iterator[tuple[Names, Event]]:
        query = {"resourceVersion": self.version, "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_S}
        with self._api.lines(self.kind.path, accept(self.kind), watch="true", **query) as lines:
            for line in lines:
                try:
                    event = _decode_event(line)
                    if event.type == "ERROR":
                        raise StatusError("The watch failed.", msgspec.json.decode(event.object, type=ApiStatus).code)
                except msgspec.DecodeError:
                    raise self._api.broken(self.kind.path) from None
                names = names_of(event.object)
                if not (version := names.version):
                    raise self._api.broken(self.kind.path)
                if event.type == "BOOKMARK":
                    self.version = max(self.version, version)
                elif version <= target:
                    yield names, event
                    self.version = max(self.version, version)
                else:
                    self.version = target  # this event is the next snapshot's
                if self.version >= target:
                    return

    def _list(self) -> None:
        earlier = self.seen
        for tries in range(1, LIST_TRIES + 1):
            self.seen, self.unread = Observation(0, listed={self.kind.name}), {}
            self._reader = Reader(self.seen)
            try:
                for number, page in enumerate(pages(self._api, self.kind)):
                    memory.expect(number * self._api.page_size + len(page.items or ()))
                    self.version = page.metadata.version
                    for raw in page.items or ():
                        self._add(raw)
                break
            except StatusError as error:  # after a 410 the rest of the pages would be of another moment
                if error.status != HTTPStatus.GONE or tries == LIST_TRIES:
                    raise
        self._keep_departed(earlier)

    def _keep_departed(self, earlier: Observation) -> None:
        """What an unfinished replay saw and the list lacks did run, and has ended."""
        self.seen.traits.update(earlier.traits)
        for name in ("nodes", "pods", "owners", "assets"):
            listed = getattr(self.seen, name)
            for uid, record in getattr(earlier, name).items():
                listed.setdefault(uid, record._replace(gone=uid not in self.unread))

    def add_to(self, whole: Observation) -> None:
        for name in ("nodes", "pods", "pending", "owners", "assets", "usage", "traits", "listed"):
            getattr(whole, name).update(getattr(self.seen, name))
        whole.unread.update(self.unread)
