"""The links to users' own pages. Each holds a random token, of which only a digest is stored."""

import hashlib
import secrets
import time

from mailfilter.quarantine.store import Quarantine

PATH = "/my"


def new_link(quarantine: Quarantine, owner: str) -> str:
    config, token, now = quarantine.config, secrets.token_hex(16), time.time()
    row = _digest(token), owner, now + config.quarantine.link_days * 86_400
    with quarantine.ledger.writing():
        quarantine.query("DELETE FROM mailfilter_links WHERE expires < ?", now)
        quarantine.query("INSERT INTO mailfilter_links VALUES (?, ?, ?)", *row)
    return f"{(config.web.url or f'http://{config.web.listen}').rstrip('/')}{PATH}/{token}"


def owner_of_link(quarantine: Quarantine, token: str) -> str | None:
    sql = "SELECT owner FROM mailfilter_links WHERE digest = ? AND expires > ?"
    return next((owner for (owner,) in quarantine.query(sql, _digest(token), time.time())), None)


def revoke_links(quarantine: Quarantine) -> int:
    """Those of the quarantine's owner, or everyone's if it has none. Returns how many."""
    sql = "DELETE FROM mailfilter_links WHERE owner = COALESCE(?, owner) RETURNING 1"
    with quarantine.ledger.writing():
        return len(quarantine.query(sql, quarantine.owner))


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
