"""What the lures that strangers send to an office have in common.

Genuine mail has each topic and each kind of link, so a sign takes several at once. A finding has
the points of its strongest sign, and none reaches the threshold alone.
"""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.impersonation.sender import Sender
from mailfilter.checks.lures import signs
from mailfilter.checks.lures.letter import Letter
from mailfilter.checks.points import found, grade_of
from mailfilter.verdict import Finding

_FINDINGS = {
    "LINK_IN_FILE": signs.link_in_file,
    "ACCOUNT_LURE": signs.account,
    "CALLBACK_LURE": signs.callback,
    "PAYMENT_LURE": signs.payment,
    "COLD_PITCH": signs.pitch,
}
_SUPPORTED = ("plain", "strong", "moderate", "weak")
_MAX_LINKS = 6  # a lure leads to one place; this spares newsletters the search for phrases


def check(case: Case) -> Iterator[Finding]:
    letter = Letter(sender := Sender(case))
    if any(grade_of(finding) in _SUPPORTED for finding in case.findings):
        yield from _requests(letter)
    is_stranger = not (
        case.is_outgoing
        or case.has("GOOD_RECORD", "PROVEN_SENDER", "KNOWN_CORRESPONDENT", "REPLY_TO_SENT")
        or sender.is_list_post
    )
    if is_stranger and (len(letter.body_links) <= _MAX_LINKS or letter.file_links):
        for name, signs_of in _FINDINGS.items():
            if seen := [found(name, detail, sign) for sign, detail in signs_of(letter)]:
                yield max(seen, key=lambda finding: finding.points)


def _requests(letter: Letter) -> Iterator[Finding]:
    """These add nothing themselves, and support a sign of impersonation."""
    if letter.sender.leads_outside() and (said := letter.says("sign in|mailbox|parcel fee")):
        yield found("ASKS_TO_SIGN_IN", said)
    is_colleague = any("protected name" in one.sign for one in letter.sender.case.findings)
    if said := (
        letter.new_bank_details
        or letter.says("gift cards", "send the codes|secrecy|favour")
        or letter.says("transfer|favour", "secrecy")
        or letter.says("odd payment|gift cards|new bank details" if is_colleague else "odd payment")
    ):
        yield found("ASKS_FOR_MONEY", said)
