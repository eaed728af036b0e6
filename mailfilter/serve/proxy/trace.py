"""Our Received line (RFC 5321 4.4), and the count of those before it that shows a loop.

What a client said goes into the line only if it is plain enough to be harmless there.
"""

import email.utils
import re
from collections.abc import Sequence

from mailfilter.featurize.mime.fields import Bytes
from mailfilter.headers import place_of_fields, splice
from mailfilter.policy import DELIVER, Action
from mailfilter.serve.proxy.framing import with_crlf
from mailfilter.verdict import Outcome

_RECEIVED = re.compile(rb"\nreceived[ \t]*+:")  # several times quicker than ^ and IGNORECASE
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,255}|\[[A-Za-z0-9.:]{1,60}\]")
_PLAIN_ADDRESS = re.compile(r"[A-Za-z0-9_.+=@-]{0,254}")


def count_hops(header: bytes) -> int:
    return len(_RECEIVED.findall(b"\n" + header.lower()))


def received_line(
    *,
    helo: str,
    client: str,
    hostname: str,
    protocol: str,
    identifier: str,
    sender: str,
    recipients: Sequence[str],
) -> bytes:
    name = helo if _PLAIN_NAME.fullmatch(helo) else "unknown"
    lines = [f"Received: from {name} ([{'IPv6:' if ':' in client else ''}{client}])"]
    if _PLAIN_ADDRESS.fullmatch(sender):
        lines.append(f"(envelope-from <{sender}>)")
    lines.append(f"by {hostname} (mailfilter) with {protocol} id {identifier}")
    # Naming one of several recipients would give away a blind copy.
    if len(recipients) == 1 and _PLAIN_ADDRESS.fullmatch(recipients[0]):
        lines.append(f"for <{recipients[0]}>")
    return ("\r\n\t".join(lines) + f";\r\n\t{email.utils.formatdate(localtime=True)}\r\n").encode()


def stamp(
    message: Bytes, outcome: Outcome, received: bytes, action: Action = DELIVER
) -> tuple[bytes, int]:
    """As `splice`, with the Received line just above the verdict.

    At the very top it would swallow a first line that starts with white space.
    """
    head, offset = splice(message, outcome, action)
    start = place_of_fields(message)
    # An empty message gives `splice` no line end to copy.
    return with_crlf(head[:start] + received + head[start:]), offset
