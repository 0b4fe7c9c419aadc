"""The registry under waitress."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import waitress

from protocol import limits
from protocol.errors import UsageError
from server_train.registry.app import create_app
from server_train.registry.releaser import Releaser
from server_train.registry.repository import Repository


@contextmanager
def serving(
    repository: Repository, host: str = "127.0.0.1", port: int = 0, rate: float = limits.REQUESTS_PER_SECOND
) -> Iterator[str]:
    """Serve in the background, and give the URL. Port 0 takes a free one."""
    if not 0 <= port < 2**16 or not rate > 0:
        raise UsageError("The port must be from 0 to 65535, and the rate above 0.")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    releaser, sockets = Releaser(repository), dict[int, Any]()
    try:
        server = waitress.create_server(
            create_app(repository, releaser, rate),
            sockets,
            host=host,
            port=port,
            threads=8,
            connection_limit=900,
            channel_timeout=30,
            asyncore_use_poll=True,
            max_request_body_size=2 * limits.BODY_BYTES,  # the app's own 413 is the more helpful
            ident="ucww-edge",
        )
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from error
    listener = next(one for one in sockets.values() if hasattr(one, "effective_port"))
    thread = threading.Thread(target=server.run, name="waitress", daemon=True)
    releaser.start()
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{listener.effective_port}"
    finally:
        server.task_dispatcher.shutdown()
        listener.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(sockets))  # in the server's own thread
        thread.join()
        releaser.end()
