"""Failures that a user can act on. Each is one printable line and a sysexits code."""

import contextlib
import errno
import os

DISK_FULL = "the disk is full"


class MailfilterError(Exception):
    """The base of every error that mailfilter raises on purpose."""

    exit_code: int = os.EX_SOFTWARE


class UsageError(MailfilterError):
    exit_code = os.EX_USAGE


class DataError(MailfilterError):
    exit_code = os.EX_DATAERR


class MissingInputError(MailfilterError):
    exit_code = os.EX_NOINPUT


class TryAgainError(MailfilterError):
    exit_code = os.EX_TEMPFAIL


class ConfigError(MailfilterError):
    exit_code = os.EX_CONFIG


def describe(error: BaseException) -> str:
    """The cause of any exception, in words for a user."""
    if isinstance(error, MailfilterError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = f"{DISK_FULL} ({error.strerror})" if error.errno == errno.ENOSPC else error.strerror
        return f"{error.filename}: {cause}" if error.filename else cause
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, ImportError) and error.__cause__:
        return describe(error.__cause__)  # numpy buries it under advice about a bad install
    return f"{type(error).__name__}: {error}"


def one_line(text: str, limit: int = 200) -> str:
    """At most `limit` printable characters: no line break, escape or direction override."""
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn(text: str) -> None:
    # With stderr closed or full, `print` would write into the message or change the exit code.
    with contextlib.suppress(OSError):
        os.write(2, f"mailfilter: {one_line(text, 1000)}\n".encode())
