"""Reads the user's own sent mail for what it says of their correspondents. It gives no entry."""

import collections
import functools

from mailfilter.config.site import SiteSettings
from mailfilter.errors import DataError
from mailfilter.featurize.message import read_message
from mailfilter.featurize.mime.fields import header_end
from mailfilter.ledger.acquaintance import sent_digests
from mailfilter.mailboxes.items import Item
from mailfilter.mailboxes.parallel import map_batches
from mailfilter.mailboxes.sorting import Sorter
from mailfilter.mailboxes.tally import Tally


class Sent(Tally):
    def __init__(self, paths: list[str]) -> None:
        super().__init__()
        self.paths = paths
        self.taken: collections.Counter[str] = collections.Counter()
        self.digests: set[int] = set()


def read_sent(paths: list[str], sorter: Sorter, site: SiteSettings, workers: int) -> Sent:
    def read(job: tuple[str, Item]) -> tuple[str, set[int] | DataError]:
        path, item = job[0], job[1].loaded()
        if item.failure is not None:
            return path, item.failure
        try:
            raw = item.read()
            message = read_message(raw[: header_end(raw, 0)])
            if not message.fields:
                raise DataError("not a mail message")
            return path, sent_digests(message, site)
        except Exception as error:
            return path, item.error_from(error)

    sent, jobs = Sent(paths), ((path, one) for path in paths for one in sorter.items(path, "sent"))
    read_batch = functools.partial(map, read)
    for path, result in map_batches(read_batch, jobs, workers, lambda job: job[1].held_bytes):
        if isinstance(result, DataError):
            sent.leave_out(result)
        else:
            sent.taken[path] += 1
            sent.digests |= result
    return sent
