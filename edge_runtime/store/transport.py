"""HTTP for the device: no cookies, no identifying header, and an end to every wait."""

import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Iterator

import msgspec
from tuf.api.exceptions import DownloadError, DownloadHTTPError
from tuf.ngclient import FetcherInterface

from protocol import limits

_SLOWEST = 1000  # bytes a second, once the patience is spent


class Transport(FetcherInterface):
    def __init__(self, patience_s: float = 15) -> None:
        self.patience_s, self.received = patience_s, 0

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
        start, size = time.monotonic(), 0
        try:
            with urllib.request.urlopen(request, timeout=self.patience_s) as answer:
                self.received += len(str(answer.headers))
                while chunk := answer.read1(1 << 16):
                    size += len(chunk)
                    self.received += len(chunk)
                    if time.monotonic() - start > self.patience_s + size / _SLOWEST:
                        raise TimeoutError("the server is too slow")
                    yield chunk
        except urllib.error.HTTPError as error:
            with error:
                self.received += len(str(error.headers))
            raise DownloadHTTPError(f"{request.full_url} answered {error.code} {error.reason}", error.code) from error
        except (OSError, http.client.HTTPException) as error:
            raise DownloadError(f"no answer from {request.host}: {getattr(error, 'reason', error)}") from error
