"""A web page that shows the state of a running program, which it receives as server-sent events.

Only this machine can open the page. It needs no display, so it can be watched through an SSH tunnel.
"""

from __future__ import annotations

import base64
import json
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import Template
from typing import Any, NamedTuple

import cv2
import numpy as np

from exploration.viz.pages import read_page_file, whole_page
from mapper.errors import InputError

_JPEG_QUALITY = 92
#: How long the program waits, at its end, for slow viewers to take the last state.
_FAREWELL_SECONDS = 3.0


class LiveState(NamedTuple):
    """All that the live page shows. page/live.js reads these fields.

    Attributes:
        status: what is going on, or how it ended.
        position: the step that is shown, in words.
        budget_used: the share of the episode's steps that has been taken, or None before the first.
        jpeg: the latest frame, from `encode_frame`. It is empty before the first.
        results: a row for each finished episode, with the text of its cells by their headings.
        is_over: whether this is the last state.
        has_failed: whether the program ended with an error.
    """

    status: str
    position: str = ""
    budget_used: float | None = None
    jpeg: str = ""
    results: Sequence[Mapping[str, str]] = ()
    is_over: bool = False
    has_failed: bool = False


def encode_frame(frame: np.ndarray) -> str:
    """Return an RGB image, uint8 [height, width, 3], as a JPEG file in Base64."""
    bgr = frame[..., ::-1]
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return base64.b64encode(jpeg.tobytes()).decode()


class StateStream:
    """Hands the latest state to any number of viewers, each in its own thread. A slow viewer skips states.

    Attributes:
        state: the latest state.
        has_viewer: an event that is set once somebody has asked for the states.
    """

    def __init__(self, state: LiveState) -> None:
        self.state = state
        self.has_viewer = threading.Event()
        self._changed = threading.Condition()
        self._num_viewers = 0

    def show(self, state: LiveState) -> None:
        """Make this the latest state."""
        with self._changed:
            self.state = state
            self._changed.notify_all()

    def end(self, status: str, has_failed: bool = False) -> None:
        """Say how the program ended, and wait until the viewers have been told. They keep the frame and the results."""
        self.show(self.state._replace(status=status, is_over=True, has_failed=has_failed))
        with self._changed:
            self._changed.wait_for(lambda: self._num_viewers == 0, _FAREWELL_SECONDS)

    def states(self) -> Generator[LiveState, None, None]:
        """Yield the latest state, and then each newer one, up to the last."""
        self._count_viewers(+1)
        self.has_viewer.set()
        try:
            state = self.state
            yield state
            while not state.is_over:
                with self._changed:
                    while self.state is state:
                        self._changed.wait()
                    state = self.state
                yield state
        finally:
            self._count_viewers(-1)

    def _count_viewers(self, change: int) -> None:
        with self._changed:
            self._num_viewers += change
            self._changed.notify_all()


class _RequestHandler(BaseHTTPRequestHandler):
    """Answers one request, for the page at / or for the states at /events."""

    def __init__(self, page: bytes, stream: StateStream, *arguments: Any) -> None:
        # These come first, because the base class answers the request in its constructor.
        self._page = page
        self._stream = stream
        super().__init__(*arguments)

    def do_GET(self) -> None:
        with suppress(ConnectionError):  # The viewer has left.
            if self.path == "/":
                self._send_headers("text/html")
                self.wfile.write(self._page)
            elif self.path == "/events":
                self._send_headers("text/event-stream")
                with closing(self._stream.states()) as states:
                    for state in states:
                        self.wfile.write(f"data: {json.dumps(state._asdict())}\n\n".encode())
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, *_: object) -> None:
        """Keep requests off the terminal."""

    def _send_headers(self, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.end_headers()


@contextmanager
def serving(stream: StateStream, title: str, port: int) -> Iterator[str]:
    """Serve the page in the background. On leaving, tell its viewers whether the work finished, or what stopped it.

    Args:
        stream: the states to show.
        title: the page's heading.
        port: the port to listen on, or 0 for any free one.

    Yields:
        The page's address.
    """
    body = Template(read_page_file("live.html")).substitute(script=read_page_file("live.js"))
    page = whole_page(title, body, may_connect=True)
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), partial(_RequestHandler, page, stream))
    except (OSError, OverflowError) as error:
        raise InputError(f"--port {port}: {error}. Choose another, or 0 for any.") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        except KeyboardInterrupt:
            stream.end("Interrupted from the terminal.")
            raise
        except Exception as error:
            stream.end(f"Crashed: {_describe_error(error)}\nThe terminal has the details.", has_failed=True)
            raise
        else:
            stream.end("Finished. All episodes have been played.")
        finally:
            server.shutdown()


def _describe_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
