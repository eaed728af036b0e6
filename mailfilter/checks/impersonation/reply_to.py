"""REPLY_TO_FREEMAIL: answers would go to a free mailbox, and not to the sender.

Small firms, contact forms and booking services all do this, so alone it counts for nothing.
"""

from collections.abc import Iterator

from mailfilter.checks.impersonation.sender import Sender, Sign


def signs(sender: Sender) -> Iterator[Sign]:
    if not (sender.reply_to and sender.replies_go_elsewhere()):
        return
    address = sender.reply_to
    if sender.case.acquaintance.knows(address) or sender.directory.is_protected(address):
        return
    detail = f"replies go to {sender.reply_to}, not to {sender.address or 'the sender'}"
    if sender.is_service:
        yield Sign("replies to free mail, through a service", detail)
    else:
        yield Sign("replies to free mail", detail)
