"""Puts one message together from a mail server's pieces, and works out the changes to it.

The copy is only for scoring: the mail server keeps the original, and edits it as we ask. Forged
fields are counted apart from the copy, so they are removed even if that is too large to keep.
"""

import collections
import contextlib

from mailfilter import headers
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.lookups.auth.field import claims
from mailfilter.policy import Action
from mailfilter.serve.milter import wire
from mailfilter.serve.spool import Spool
from mailfilter.verdict import Outcome

# Postfix reads the header anew for each removal, so their number must have a limit.
MAX_FORGED_FIELDS = 1000
_MAX_FORGED_NAME_BYTES = 100 * MAX_FORGED_FIELDS
_KEPT_RECIPIENTS = 1000  # as many as Postfix takes
_MAX_SUBJECT_BYTES = 60_000  # a longer one would not fit in a packet, and is left untagged
_RESULTS = headers.RESULTS.lower().encode()


class Incoming:
    def __init__(
        self, copy: Spool, sender: str, prefix: str, results_name: str, *, leading_space: bool
    ) -> None:
        self.copy = copy
        self.sender = sender
        self.recipients: list[str] = []
        self.has_content = self.has_unkept_recipients = False
        self._prefix, self._results_name = prefix, results_name
        self._of_interest = prefix.lower().encode(), _RESULTS, b"subject", b"from"
        self._space = b"" if leading_space else b" "  # what the mail server took from a value
        self._in_body = False
        self._numbers: collections.Counter[bytes] = collections.Counter()
        self._forged: list[tuple[bytes, int]] = []
        self._forged_count = self._forged_bytes = 0
        self._subject: tuple[bytes, bytes] | None = None
        self._note: headers.Note | None = None
        self._from = b""

    @property
    def has_too_many_forged(self) -> bool:
        return self._forged_count > MAX_FORGED_FIELDS or self._forged_bytes > _MAX_FORGED_NAME_BYTES

    def content_or_from(self) -> Bytes:
        """Even if the copy could not be kept, From tells whether the message must be signed."""
        with contextlib.suppress(OSError, ValueError):
            return self.copy.content()
        return self._from

    def add_recipient(self, address: str) -> None:
        if len(self.recipients) < _KEPT_RECIPIENTS:
            self.recipients.append(address)
        else:
            self.has_unkept_recipients = True

    def add_field(self, name: bytes, value: bytes) -> None:
        self.has_content = True
        key, value = name.lower(), self._space + value.replace(b"\r\n", b"\n")
        line = name + b":" + value.replace(b"\n", b"\r\n") + b"\r\n"
        self.copy.write(line)
        if not key.lstrip().startswith(self._of_interest):
            return
        if headers.is_ours(name, self._prefix):
            self._note = self._note or headers.note_in(line)
            self._count(key, is_forged=True)
        elif self._results_name and key.strip() == _RESULTS:
            self._count(_RESULTS, is_forged=claims(value, self._results_name))
        elif self._subject is None and key.strip() == b"subject":
            self._subject = name.strip(), value
        elif key.strip() == b"from":
            self._from = line

    def add_body(self, chunk: bytes) -> None:
        self.copy.write(chunk if self._in_body else b"\r\n" + chunk)
        self.has_content = self._in_body = True

    def changes(self, outcome: Outcome, action: Action, signatures: list[bytes]) -> bytes:
        """The packets that remove the forged fields, tag the subject and then add our fields."""
        # Last first: Postfix renumbers the fields after a removal, and Sendmail does not.
        packets = [wire.change_header(name, number, b"") for name, number in self._forged[::-1]]
        name, old = self._subject or (b"Subject", None)
        note = None
        if action.subject_tag and len(old or b"") <= _MAX_SUBJECT_BYTES:
            new, note = headers.retagged(old, self._note, action, b"\n")
            value = b"" if new is None else new.removeprefix(self._space) or b" "
            if new != old:
                is_new = old is None
                packets.append(
                    wire.insert_at_top(name, value)
                    if is_new
                    else wire.change_header(name, 1, value)
                )
        space = b"" if self._space else b" "
        packets += [
            wire.insert_at_top(field.encode(), space + text.encode())
            for field, text in reversed(headers.fields(outcome, action, note))
        ]
        packets += [wire.insert_at_top(b"DKIM-Signature", space + value) for value in signatures]
        return b"".join(packets)

    def _count(self, name: bytes, *, is_forged: bool) -> None:
        self._forged_count += is_forged
        self._forged_bytes += is_forged * len(name)
        if not self.has_too_many_forged:
            self._numbers[name] += 1
            if is_forged:
                self._forged.append((name, self._numbers[name]))
