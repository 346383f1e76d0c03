"""A web page that shows a stream of frames, as Motion JPEG.

Only this machine can open the page. It needs no display, so it can be watched through an SSH tunnel.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import cv2
import numpy as np

from mapper.errors import InputError

_PAGE = b"""<!doctype html><html lang="en"><title>explore play</title><link rel="icon" href="data:,">
<body style="margin:0"><img src="stream" alt="The agent" style="width:100vw;height:99vh;object-fit:contain">"""
_JPEG_QUALITY = 92


class FrameStream:
    """Hands the latest frame to any number of viewers, each in its own thread. A slow viewer skips frames.

    Attributes:
        has_viewer: an event that is set once somebody has asked for the frames.
    """

    def __init__(self) -> None:
        self.has_viewer = threading.Event()
        self._changed = threading.Condition()
        self._jpeg = b""
        self._is_closed = False

    def show(self, frame: np.ndarray) -> None:
        """Make an RGB image, uint8 [height, width, 3], the latest frame."""
        bgr = frame[..., ::-1]
        _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
        with self._changed:
            self._jpeg = jpeg.tobytes()
            self._changed.notify_all()

    def close(self) -> None:
        """End the stream for all viewers."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def jpegs(self) -> Iterator[bytes]:
        """Yield the latest frame as a JPEG file whenever there is a new one, until the stream is closed."""
        self.has_viewer.set()
        last_sent = b""
        while not self._is_closed:
            with self._changed:
                while self._jpeg is last_sent and not self._is_closed:
                    self._changed.wait()
                last_sent = self._jpeg
            yield last_sent


class _RequestHandler(BaseHTTPRequestHandler):
    """Answers one request, for the page at / or for the frames at /stream."""

    def __init__(self, stream: FrameStream, *arguments: Any) -> None:
        self._stream = stream  # This comes first, because the base class answers the request in its constructor.
        super().__init__(*arguments)

    def do_GET(self) -> None:
        with suppress(ConnectionError):  # The viewer has left.
            if self.path == "/":
                self._send_headers("text/html")
                self.wfile.write(_PAGE)
            elif self.path == "/stream":
                self._send_headers("multipart/x-mixed-replace; boundary=frame")
                self.wfile.write(b"--frame\r\n")
                for jpeg in self._stream.jpegs():
                    self.wfile.write(b"Content-Type: image/jpeg\r\n\r\n%b\r\n--frame\r\n" % jpeg)
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, *_: object) -> None:
        """Keep requests off the terminal."""

    def _send_headers(self, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.end_headers()


@contextmanager
def serving(stream: FrameStream, port: int) -> Iterator[str]:
    """Serve the page in the background, and close the stream on leaving.

    Args:
        stream: the frames to show.
        port: the port to listen on, or 0 for any free one.

    Yields:
        The page's address.
    """
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), partial(_RequestHandler, stream))
    except (OSError, OverflowError) as error:
        raise InputError(f"--port {port}: {error}. Choose another, or 0 for any.") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            stream.close()
            server.shutdown()
