"""Has a running `mailfilter spamd` scan a message for `filter`, with a verb of our own.

Only the new header comes back, so no failure can alter the body. Any failure raises OSError.
Importing this must stay cheap: no settings, no msgspec and no numpy.
"""

import json
import re
import socket
import time

PATIENCE_SECONDS = 10  # for the whole exchange; DNS checks alone may take 3
_MAX_ANSWER_BYTES = 2 << 20  # the server rewrites no header over 1 MiB
_ANSWER = re.compile(
    rb"SPAMD/1.1 0 EX_OK\r\nContent-length: (\d{1,9})\r\nOffset: (\d{1,9})\r\n"
    rb"Spam: (True|False) .*\r\n\r\n"
)


def ask_spamd(
    server: str, message: bytes, envelope: dict[str, object], user: str | None
) -> tuple[bytes, int, bool]:
    """`(head, offset, is_spam)`: the tagged message is `head + message[offset:]`."""
    if not server.startswith("unix:"):
        raise OSError(0, "expected unix:PATH")
    if user and not user.isprintable():
        raise OSError(0, "the user's name does not fit in a request")
    request = f"FILTER SPAMC/1.5\r\nContent-length: {len(message)}\r\n"
    request += f"Envelope: {json.dumps(envelope)}\r\nUser: {user or ''}\r\n\r\n"
    try:
        answer = _exchange(server.removeprefix("unix:"), request.encode(), message)
    except TimeoutError:
        raise OSError(0, f"no answer within {PATIENCE_SECONDS} s") from None
    found = _ANSWER.match(answer)
    if not found or int(found[1]) != len(answer) - found.end() or int(found[2]) > len(message):
        said = "" if found else answer[:200].partition(b"\r\n")[0].decode(errors="replace")
        raise OSError(0, f'it answered "{said}"' if said else "its answer is not whole")
    return answer[found.end() :], int(found[2]), found[3] == b"True"


def _exchange(path: str, *request: bytes) -> bytes:
    deadline, answer = time.monotonic() + PATIENCE_SECONDS, b""
    with socket.socket(socket.AF_UNIX) as connection:

        def in_time() -> socket.socket:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            connection.settimeout(left)
            return connection

        in_time().connect(path)
        for part in request:
            in_time().sendall(part)
        connection.shutdown(socket.SHUT_WR)
        while len(answer) < _MAX_ANSWER_BYTES and (more := in_time().recv(1 << 16)):
            answer += more
    return answer
