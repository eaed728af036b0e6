"""How values are written on a page. Times are in the server's zone."""

import re
import time
from collections.abc import Callable
from typing import Any

from flask import Flask
from markupsafe import Markup, escape

from mailfilter.checks.points import describe
from mailfilter.config.senders import is_one_address
from mailfilter.config.settings import Config
from mailfilter.errors import plural
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.history.summary import fate_of, word_for
from mailfilter.verdict import rounded_down

# Control characters, direction overrides, and surrogates, which UTF-8 cannot hold.
_UNSHOWABLE = re.compile("[\0-\b\v\f\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*+\n){2,}+")


def _showable(value: object) -> object:
    """Applied, like escaping, to all that a template prints."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSHOWABLE.sub("\ufffd", value)
    return "" if value is None else value


def sentence(cause: str) -> str:
    """An error's cause, which is written to follow "mailfilter: ", standing alone."""
    return f"{cause[:1].upper()}{cause[1:].removesuffix('.')}."


def size(count: int) -> str:
    return f"{count / (1 << 20):.4g} MiB" if count >= 1 << 20 else plural(count, "byte")


def _brief(count: int) -> str:
    for unit, letter in ((1_000_000, "M"), (1_000, "k")):
        if count >= unit:
            return f"{count / unit:g}{letter}"
    return str(count)


def _share(count: int, total: int) -> str:
    percent = 100 * count / total if total else 0
    return "<0.1%" if 0 < percent < 0.1 else f"{percent:.1f}%"


def _with_code(text: str) -> Markup:
    """A sentence that the commands print too, with `commands` in backticks."""
    return Markup(re.sub(r"`(.+?)`", r"<code>\1</code>", str(escape(_showable(text)))))


def _time_as(pattern: str) -> Callable[[float], str]:
    return lambda seconds: time.strftime(pattern, time.localtime(seconds))


_FILTERS: dict[str, Callable[..., Any]] = {
    "brief": _brief,
    "decoded": decode_field,
    "described": describe,
    "fate": fate_of,
    "full_time": _time_as("%a %-d %b %Y, %H:%M:%S %Z"),
    "is_one_address": is_one_address,
    "number": "{:,}".format,
    "paragraphs": lambda text: _BLANK_LINES.sub("\n\n", text.strip()),
    "plural": plural,
    "points": lambda points: f"{points:+.2f}".replace("-", "−") if round(points, 2) else "0.00",
    "score": lambda score: rounded_down(score).replace("-", "−"),
    "sentence": sentence,
    "share": _share,
    "short_time": _time_as("%a %-d %b %H:%M"),
    "size": size,
    "with_code": _with_code,
    "word": word_for,
}


def templated_app(config: Config) -> Flask:
    app = Flask("mailfilter.web")
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "autoescape": True}
    app.jinja_env.finalize = _showable
    app.jinja_env.filters.update(_FILTERS)
    app.jinja_env.globals["config"] = config
    return app
