"""The way that a message came, from the first public address in its Received fields downwards.

Of that hop only the client's name and address count, and the site's own hops above it not at all.
So a message reads the same in the milter, in the proxy and after delivery.
"""

import re

from mailfilter.featurize.patterns import lazy_pattern

_MAX_HOPS = 12
_CLIENT = lazy_pattern(
    r"from (\S++)(?:(?! by ).)*?[\[(@](?:IPv6:)?(\d++\.[\d.]{5,}+|[\da-f]*+:[\da-f:]++)[\])]"
    r"|from \[([\d.]{7,})\]",
    re.IGNORECASE,
)
_STATED_NAME = lazy_pattern(r"(?:helo=|\([HE][EH]LO )([^\s)]++)")  # Exim and qmail
_PRIVATE = lazy_pattern(r"(?:0|10|127|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01]))\.|::|f[cde]")
# Such a line may hold a filter's verdict, or be written only for spam.
_FILTER = lazy_pattern(
    r"spamassassin|spamd|amavis|qmail-scanner|simscan|spam[ _-]?(?:score|status)"
)


def route_lines(received: list[str]) -> list[str]:
    for position, hop in enumerate(received[:_MAX_HOPS]):
        client = _CLIENT.match(hop)
        if client and not _PRIVATE.match(address := (client[2] or client[3]).lower()):
            stated = _STATED_NAME.search(hop)
            name = stated[1] if stated else client[1] or f"[{address}]"
            # The date follows the semicolon.
            earlier = [line.partition(";")[0] for line in received[position + 1 :][:_MAX_HOPS]]
            lines = [line for line in earlier if not _FILTER.search(line.lower())]
            return [f"received:{line}" for line in (f"from {name} [{address}]", *lines)]
    return []
