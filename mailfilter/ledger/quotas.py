"""Bounds the labels that the filter gives itself, so that no flood can crowd out other mail.

The counts are in the ledger, so they hold across workers, hosts and restarts.
"""

import collections
from collections.abc import Sequence

from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.ledger.messages import Entry, Ledger
from mailfilter.state.acquaintance import digest

PER_ADDRESS, PER_DOMAIN = 10, 200  # a day
_DAY = 86_400
_EVERYONE = 0
_PUT = """INSERT INTO mailfilter_quotas VALUES (?, ?, ?)
    ON CONFLICT (day, digest) DO UPDATE SET used = excluded.used"""


def within_quotas(
    ledger: Ledger, offered: Sequence[tuple[str, Entry]], per_day: int
) -> list[Entry]:
    """Each entry comes with its sender, and counts on the day it arrived."""
    database, day = ledger.database, int(offered[-1][1].arrived // _DAY)
    with ledger.writing():
        database.query("DELETE FROM mailfilter_quotas WHERE day < ?", day - 1)
        used: collections.Counter[int] = collections.Counter()
        taken = []
        for sender, entry in offered:
            limits = {
                _EVERYONE: per_day,
                digest("domain", registered_domain(sender.rpartition("@")[2])): PER_DOMAIN,
                digest("address", sender): PER_ADDRESS,
            }
            for key in limits.keys() - used.keys():
                sql = "SELECT used FROM mailfilter_quotas WHERE day = ? AND digest = ?"
                used[key] = sum(count for (count,) in database.query(sql, day, key))
            if all(used[key] < limit for key, limit in limits.items()):
                used.update(limits.keys())
                taken.append(entry)
        database.query_many(_PUT, [(day, key, count) for key, count in used.items() if count])
    return taken
