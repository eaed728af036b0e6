"""Judges how a message came to be in Junk or the inbox, since IMAP does not say.

In doubt, a message in Junk is not learned and a message in the inbox is not moved. A gap in a
folder's UIDs proves nothing, since servers may leave gaps, so it only ever adds to the doubt.
"""

from mailfilter.imap.client.summary import Summary
from mailfilter.imap.sync.journal import Stage

# Both allow for the server's clock and for slow delivery, each on its own safe side.
_SURELY_EARLIER_SECONDS = 15 * 60
_NO_LONGER_NEW_SECONDS = 86_400

_UNFIT = {"$junk", "junk", "$phishing", "\\draft"}
_NOT_JUNK = {"$notjunk", "notjunk", "nonjunk"}
_VALUED = {"\\answered", "\\flagged"}


def user_junked(stage: Stage | None, summary: Summary, looked_at: float) -> bool:
    """Whether the user put this message into Junk. It must surely have been elsewhere first."""
    if stage == "rescued":  # it may still bear our keyword, but we never move it again
        return True
    if summary.moved_by_us:
        return False
    if stage in ("old_ham", "new", "kept"):
        return True
    # Age alone would not do: a provider dates the mail that it collects or releases late.
    if "\\seen" in summary.flags and _older(summary, looked_at - _SURELY_EARLIER_SECONDS):
        return True
    return stage == "filed" and not summary.tagged_spam


def may_be_unwanted(summary: Summary) -> bool:
    """Whether a message in a folder of wanted mail is unfit to be learned as such."""
    if summary.flags & _NOT_JUNK:
        return False
    return summary.moved_by_us or summary.tagged_spam or bool(summary.flags & _UNFIT)


def reason_to_keep(summary: Summary, looked_at: float, left_junk_unseen: int) -> str | None:
    """Why a message that is new to us, in the inbox, is there by the user's wish."""
    if summary.moved_by_us:
        return "moved once before"
    if summary.flags & _VALUED:
        return "answered or flagged"
    if summary.flags & _NOT_JUNK:
        return "marked as not junk"
    if _older(summary, looked_at - _NO_LONGER_NEW_SECONDS):
        return "old mail"
    if left_junk_unseen and (summary.tagged_spam or "\\seen" in summary.flags):
        return "may have come out of Junk"
    return None


def _older(summary: Summary, moment: float) -> bool:
    return summary.arrived is not None and summary.arrived < moment
