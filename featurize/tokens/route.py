"""The way that a message came, from the first public address in its Received fields downwards.

Of that hop only the client's name and address count, and the site's own hops above it not at all.
So a message reads the same in the milter, in the proxy and after delivery.
"""

from mailfilter.featurize.message import Message
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.networks import is_private

_MAX_HOPS, _MAX_CHARACTERS = 12, 300
# Such a line may hold a filter's verdict, or be written only for spam.
_FILTER = lazy_pattern(
    r"spamassassin|spamd|amavis|qmail-scanner|simscan|spam[ _-]?(?:score|status)"
)


def route_lines(message: Message) -> list[str]:
    client = next((hop for hop in message.arrival if not is_private(hop.ip)), None)
    if client is None:
        return []
    below = [value for name, value in message.fields[client.place + 1 :] if name == "received"]
    # The date follows the semicolon.
    earlier = [line[:_MAX_CHARACTERS].partition(";")[0] for line in below[:_MAX_HOPS]]
    lines = [line for line in earlier if not _FILTER.search(line.lower())]
    return [f"received:{line}" for line in (f"from {client.helo} [{client.ip}]", *lines)]
