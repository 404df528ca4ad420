"""A connection from the first host to each other one, by which all learn at once that one has stopped.

The hosts meet on the coordinator's port, and then leave it to JAX. A message is a line of JSON.
"""

import contextlib
import json
import socket
import time
from collections.abc import Iterator
from multiprocessing.connection import wait

from hgnn_jax.cli.endings import Ending, failure
from hgnn_jax.core.errors import InputError
from hgnn_jax.training.hosts import JOIN_SECONDS, Place, is_loopback

# A machine that vanishes closes nothing. The kernel notices within 5 + 4 × 2 seconds, however busy we are.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 4}
_GREETING_SECONDS = 5
_RETRY_SECONDS = 0.5
_LONGEST_MESSAGE = 1 << 16


def _send(line: socket.socket, *fields: object) -> None:
    with contextlib.suppress(OSError):  # the other end has gone, which reading will show
        line.sendall(json.dumps(fields).encode() + b"\n")


def _receive(line: socket.socket) -> list:
    """Empty if the other end has gone, or is none of ours."""
    try:
        with line.makefile("rb", buffering=0) as stream:
            return list(json.loads(stream.readline(_LONGEST_MESSAGE)))
    except (OSError, ValueError, TypeError):
        return []


def _own_end(line: socket.socket) -> str:
    return str(line.getsockname()[0]).removeprefix("::ffff:")


def lost(rank: int, place: Place, how: str = "has stopped or cannot be reached") -> Ending:
    return failure(f"host {rank} of {place.hosts} {how}; run the same command again on all hosts to continue")


class Lifelines:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.ranks: dict[socket.socket, int] = {}  # of the hosts that are still at work
        self.own_address = "127.0.0.1"

    def add(self, line: socket.socket, rank: int) -> None:
        self.ranks[line] = rank
        line.settimeout(None)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            if hasattr(socket, option):
                line.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        if not is_loopback(_own_end(line)):
            self.own_address = _own_end(line)

    def bad_news(self, seconds: float) -> Ending | None:
        """How this host is to end, if another fails within that time."""
        ready = wait(list(self.ranks), seconds) if self.ranks else []
        for line in [line for line in self.ranks if line in ready]:
            rank, said = self.ranks.pop(line), _receive(line)
            line.close()
            if not said:
                return lost(rank, self.place)
            if said[0]:
                return Ending(*said)
        return None

    def tell(self, *fields: object) -> None:
        for line in self.ranks:
            _send(line, *fields)

    def close(self) -> None:
        for line in self.ranks:
            line.close()


def _listener(place: Place) -> socket.socket:
    host = place.listens_on
    both = host in ("", "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, place.port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise InputError(f"host 0 cannot listen on {place.address}: {error.strerror}") from error


def _gather(lines: Lifelines, deadline: float) -> None:
    place = lines.place
    with _listener(place) as listener:
        while missing := sorted(set(range(1, place.hosts)) - set(lines.ranks.values())):
            if not wait([listener], max(deadline - time.monotonic(), 0)):
                raise InputError(f"host {missing[0]} did not reach {place.address} in {JOIN_SECONDS} seconds")
            line = listener.accept()[0]
            line.settimeout(_GREETING_SECONDS)
            match _receive(line):
                case [int(rank), int(hosts)]:
                    lines.add(line, rank)
                    if rank not in missing or hosts != place.hosts:
                        raise InputError(
                            "every host needs the same COUNT in --distributed, and its own INDEX"
                        )
                case _:
                    line.close()
    lines.tell(0, lines.own_address)


def _report(lines: Lifelines, deadline: float) -> None:
    place = lines.place
    while not lines.ranks:
        try:
            lines.add(socket.create_connection((place.first_host, place.port), _GREETING_SECONDS), 0)
        except OSError as error:
            if time.monotonic() > deadline:
                raise InputError(f"could not reach host 0 at {place.address}: {error}") from error
            time.sleep(_RETRY_SECONDS)
    lines.tell(place.rank, place.hosts)
    status, text = _receive(*lines.ranks) or lost(0, place)
    if status:
        raise InputError(text.removeprefix("error: "))
    if is_loopback(lines.own_address):  # so this process is on the first host's machine
        lines.own_address = text


@contextlib.contextmanager
def meeting(place: Place) -> Iterator[Lifelines]:
    """Waits until all hosts are there."""
    with contextlib.closing(Lifelines(place)) as lines:
        try:
            (_report if place.rank else _gather)(lines, time.monotonic() + JOIN_SECONDS)
        except InputError as error:
            lines.tell(*failure(error))
            raise
        yield lines
