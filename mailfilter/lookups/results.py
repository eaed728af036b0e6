"""What the look-up step hands to the checks. Importing this imports no DNS library."""

from typing import Literal, get_args

import msgspec

Policy = Literal["none", "quarantine", "reject"]
POLICIES: tuple[Policy, ...] = get_args(Policy)  # mildest first


class Result(msgspec.Struct, frozen=True):
    """One method's outcome for one domain, in the words of RFC 8601 2.7.

    `method` is spf, dkim, dmarc or arc. `domain` is in ASCII form, and may be empty.
    For arc, it is the trusted sealer that vouches for the From domain, if one does.
    """

    method: str
    outcome: str
    domain: str = ""
    policy: Policy = "none"  # for a DMARC failure, the policy that applies to this message


class Listing(msgspec.Struct, frozen=True):
    """An address or a domain that a DNS list holds, under the name of its finding."""

    name: str
    points: float
    subject: str
    kind: Literal["ip", "domain"]


class Lookups(msgspec.Struct, frozen=True):
    results: tuple[Result, ...] = ()
    listings: tuple[Listing, ...] = ()
    unanswered: tuple[str, ...] = ()  # the methods and lists that DNS left undecided


NO_LOOKUPS = Lookups()
