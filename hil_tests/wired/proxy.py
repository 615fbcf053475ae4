"""A slow and lossy link, for one TCP server on this machine."""

import random
import socket
import threading
import time
from contextlib import suppress


class Proxy:
    """Delays data and breaks connections, since those are the two ways in which packet loss shows over TCP."""

    def __init__(self, port: int, delay_s: float, break_share: float = 0.0) -> None:
        self._target, self._delay_s, self._break_share = ("127.0.0.1", port), delay_s, break_share
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._random = random.Random(0)
        self.port: int = self._listener.getsockname()[1]
        self.breaks = 0

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _address = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            threading.Thread(target=self._pass_on, args=(server, client), daemon=True).start()
            self._pass_on(client, server)

    def _pass_on(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65_536):
                if self._random.random() < self._break_share:
                    self.breaks += 1
                    break
                time.sleep(self._delay_s)
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
