"""HTTP for the device: no cookies, no identifying header, and an end to every wait."""

import http.client
import io
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any

import msgspec
from tuf.api.exceptions import DownloadError, DownloadHTTPError
from tuf.ngclient import FetcherInterface

from protocol import limits

_SLOWEST = 1000  # bytes a second, once the patience is spent


class _Paced(io.RawIOBase):
    """A socket's bytes, counted. A socket's own timeout does not end an answer that keeps dripping."""

    def __init__(self, raw: Any, transport: "Transport") -> None:
        self._raw, self._transport, self._deadline = raw, transport, time.monotonic() + transport.patience_s

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._raw.readinto(buffer)
        self._transport.received += count
        self._deadline += count / _SLOWEST
        if time.monotonic() > self._deadline:
            raise TimeoutError("the server is too slow")
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class Transport(FetcherInterface):
    def __init__(self, patience_s: float = 15) -> None:
        self.patience_s, self.received = patience_s, 0
        transport = self

        class Answer(http.client.HTTPResponse):
            def begin(self) -> None:
                self.fp = io.BufferedReader(_Paced(self.fp.detach(), transport))
                super().begin()

        class Handler(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
            def do_open(self, http_class: Any, req: urllib.request.Request, **options: Any) -> http.client.HTTPResponse:
                connection: Any = type("Connection", (http_class,), {"response_class": Answer})
                return super().do_open(connection, req, **options)

        self._opener = urllib.request.build_opener(Handler)

    def call(self, method: str, url: str, token: str, body: object = None) -> bytes:
        """A request of a user who opted in. The token never follows a redirect."""
        request = urllib.request.Request(url, None if body is None else msgspec.json.encode(body), method=method)
        request.add_unredirected_header("Authorization", f"Bearer {token}")
        request.add_header("Content-Type", "application/json")
        answer = b""
        for chunk in self.stream(request):
            if len(answer := answer + chunk) > limits.BODY_BYTES:
                raise DownloadError("the answer is too long")
        return answer

    def _fetch(self, url: str) -> Iterator[bytes]:
        return self.stream(urllib.request.Request(url))

    def stream(self, request: urllib.request.Request) -> Iterator[bytes]:
        request.add_header("User-Agent", "ucww-edge")
        try:
            with self._opener.open(request, timeout=self.patience_s) as answer:
                while chunk := answer.read1(1 << 16):
                    yield chunk
        except urllib.error.HTTPError as error:
            error.close()
            raise DownloadHTTPError(f"{request.full_url} answered {error.code} {error.reason}", error.code) from error
        except (OSError, http.client.HTTPException) as error:
            raise DownloadError(f"no answer from {request.host}: {getattr(error, 'reason', error)}") from error
