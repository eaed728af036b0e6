"""Copy one message from stdin to stdout with X-Spam headers. The message always comes out: if
scoring fails it is marked unscanned, and if it cannot be written the exit code is 75."""

import argparse
import contextlib
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mailfilter.cli import options

# A run is mostly start-up, so each way of scanning imports what it needs where it is used.
from mailfilter.cli.child import ChildFailedError, in_child
from mailfilter.errors import TryAgainError, describe, warn

if TYPE_CHECKING:
    from mailfilter.policy import Action
    from mailfilter.verdict import Outcome

_SPAM_EXIT_CODE = 1
_STDOUT = 1
_CHUNK_BYTES = 1 << 20
_USUAL_BYTES = 32 << 20  # a smaller message is read whole, without a look at its header


class _Tagging(NamedTuple):
    """The message goes out as `head + message[offset:]`."""

    head: bytes
    offset: int
    is_spam: bool
    failure: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_scoring_options(parser)
    options.add_user_option(parser)
    options.add_envelope_options(parser)
    parser.add_argument("--exit-code", action="store_true", help="exit with 1 for spam")
    parser.add_argument(
        "--server",
        metavar="unix:PATH",
        default=os.environ.get("MAILFILTER_SERVER"),
        help="let this running `mailfilter spamd` scan, with its own settings; if it fails, scan "
        "here (default: $MAILFILTER_SERVER)",
    )


def run(arguments: argparse.Namespace) -> int:
    def tag(message: bytes) -> _Tagging:
        # The server's settings would ignore these two flags.
        if arguments.server and not (arguments.model or arguments.report_header):
            from mailfilter.cli.spamd_client import ask_spamd

            try:
                envelope = options.envelope_fields(arguments)
                return _Tagging(*ask_spamd(arguments.server, message, envelope, arguments.user))
            except OSError as error:
                warn(f"scanning without the server {arguments.server}: {describe(error)}")
        try:
            return _Tagging(*in_child(lambda: tuple(_scanned(message, arguments))))
        except ChildFailedError as error:
            return _unscanned(message, str(error), arguments.config)

    return _SPAM_EXIT_CODE if _copy_tagged(tag).is_spam and arguments.exit_code else os.EX_OK


def pass_unscanned(error: Exception, words: Sequence[str]) -> int:
    """For a mistyped flag in a delivery recipe, which must not hold up the mail."""
    lenient = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    lenient.add_argument("--config", nargs="?")
    config_file = lenient.parse_known_args(words)[0].config
    _copy_tagged(lambda message: _unscanned(message, describe(error), config_file))
    return os.EX_OK


def _scanned(message: bytes, arguments: argparse.Namespace) -> _Tagging:
    gc.disable()  # this process ends after one message
    from mailfilter.engine import Engine

    scan = Engine(options.config_from(arguments)).scan(
        message, options.envelope_from(arguments), arguments.user
    )
    return _tagging(message, scan.outcome, scan.action)


def _unscanned(message: bytes, cause: str, config_file: str | None) -> _Tagging:
    from mailfilter.config.settings import load_config
    from mailfilter.policy import DELIVER, decide
    from mailfilter.verdict import Unscanned

    outcome, action = Unscanned(cause), DELIVER
    with contextlib.suppress(Exception):  # the settings may be what failed
        action = decide(outcome, load_config(config_file).actions)
    return _tagging(message, outcome, action)


def _tagging(message: bytes, outcome: "Outcome", action: "Action") -> _Tagging:
    from mailfilter.headers import splice
    from mailfilter.verdict import Unscanned

    head, offset = splice(message, outcome, action)
    if isinstance(outcome, Unscanned):
        return _Tagging(head, offset, False, outcome.cause)
    return _Tagging(head, offset, outcome.is_spam)


def _copy_tagged(tag: Callable[[bytes], _Tagging]) -> _Tagging:
    try:
        message = _read_scanned_part()
        tagging = tag(message)
        # Not sys.stdout: under PYTHONUNBUFFERED it would let a short write pass in silence.
        with open(_STDOUT, "wb", closefd=False) as sink:
            sink.write(tagging.head)
            sink.write(memoryview(message)[tagging.offset :])
            while len(message) >= _USUAL_BYTES and (chunk := sys.stdin.buffer.read(_CHUNK_BYTES)):
                sink.write(chunk)
    except (OSError, MemoryError) as error:
        raise TryAgainError(f"cannot pass the message on: {describe(error)}") from error
    if tagging.failure:
        warn(f"message not scanned: {tagging.failure}")
    return tagging


def _read_scanned_part() -> bytes:
    """The part that is analysed, and always the whole header, which may hold forged fields."""
    message = _extended(b"", _USUAL_BYTES)
    if len(message) < _USUAL_BYTES:
        return message

    from mailfilter.featurize.mime.structure import MAX_SCANNED_BYTES, header_end, header_start

    limit = MAX_SCANNED_BYTES
    message = _extended(message, limit)
    while limit <= len(message) == header_end(message, header_start(message)):
        limit *= 2
        message = _extended(message, limit)
    return message


def _extended(start: bytes, limit: int) -> bytes:
    # One read would reserve the whole limit, which a delivery agent's memory limit may not allow.
    content = io.BytesIO()
    content.write(start)
    while content.tell() < limit and (chunk := sys.stdin.buffer.read(_CHUNK_BYTES)):
        content.write(chunk)
    return content.getvalue()
