"""All that a device ever tells a server, and only once its user has opted in: events out, a profile in."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from http import HTTPStatus

from tuf.api.exceptions import DownloadHTTPError

from edge_runtime.store.documents import Memory
from edge_runtime.store.sync import explained
from edge_runtime.store.transport import Transport
from protocol import feed, limits
from protocol.profile import parse_profile

Editing = Callable[[], AbstractContextManager[Memory]]


def exchange(url: str, transport: Transport, read: Callable[[], Memory], editing: Editing) -> tuple[int, bool]:
    """Returns how many events were sent, and whether the profile changed. An event waits until the server has it."""
    sent = 0
    with explained("Events and profile were not exchanged: {}. The next sync tries again."):
        while (memory := read()).sharing and memory.token and (batch := memory.outbox[: limits.EVENTS]):
            transport.call("POST", f"{url}/{feed.EVENTS_PATH}", memory.token, feed.Events(batch))
            delivered = {event.id for event in batch}
            with editing() as memory:
                memory.outbox = [event for event in memory.outbox if event.id not in delivered]
            sent += len(batch)
        if not (memory.sharing and memory.token):
            return sent, False
        try:
            profile = parse_profile(transport.call("GET", f"{url}/{feed.PROFILE_PATH}", memory.token), "the answer")
        except DownloadHTTPError as error:
            if error.status_code != HTTPStatus.NOT_FOUND:
                raise
            profile = None
        if changed := profile != memory.profile:
            with editing() as memory:
                memory.profile = profile if memory.sharing else None
    return sent, changed


def erase(url: str, transport: Transport, token: str) -> None:
    with explained("The server has not deleted the events: {}. Try again."):
        transport.call("DELETE", f"{url}/{feed.EVENTS_PATH}", token)
