"""The first page: how much mail there was, what became of it, and which logins are stopped."""

import datetime
import math
import time

from flask import Blueprint, render_template, request, url_for
from werkzeug import Response

from mailfilter.errors import MailfilterError, describe
from mailfilter.history.records import UNPROVEN_ADVICE, Counts
from mailfilter.history.store import open_history, start_of
from mailfilter.outgoing import limits
from mailfilter.serve.log import log
from mailfilter.web.console import console, done

pages = Blueprint("overview", __name__)

_PERIODS = (7, 14, 30, 90)  # days
_MAX_TICKS = 4


@pages.get("/")
def page() -> str:
    config = console().config
    kept_days = math.ceil(config.history.days)
    periods = sorted({min(days, kept_days) for days in _PERIODS})
    days = request.args.get("days", type=int)
    if days is None or days not in periods:
        days = min(14, kept_days)
    with open_history(config) as history:
        stats, waiting = history.stats(days), history.to_review()
        unproven, listed = history.unproven_senders(days), history.count_since(start_of(days))
    dates = [datetime.date.today() - datetime.timedelta(age) for age in reversed(range(days))]
    by_day = {date: stats.days.get(date.isoformat(), Counts()) for date in dates}
    return render_template(
        "overview.html",
        stats=stats,
        waiting=waiting,
        unproven=unproven,
        unproven_advice=UNPROVEN_ADVICE,
        pushed_out=stats.total.scans + stats.total.outgoing - listed,
        days=days,
        periods=periods,
        by_day=by_day,
        ticks=_ticks(max(1, *(counts.scans for counts in by_day.values()))),
    )


def _ticks(tallest: int) -> range:
    """Round numbers for the chart's scale, up to one that the tallest column does not pass."""
    power = 10 ** max(0, math.floor(math.log10(tallest / _MAX_TICKS)))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit * _MAX_TICKS >= tallest)
    return range(0, tallest + step, step)


@pages.app_template_global()
def stopped_logins() -> tuple[list[limits.Usage], str | None]:
    """With the cause, if the ledger cannot say. The rest of the overview does not need it."""
    try:
        return [u for u in limits.usage(console().config, time.time()) if u.state != "near"], None
    except (MailfilterError, OSError) as error:
        return [], describe(error)


@pages.post("/outgoing/release")
def release() -> Response:
    name = request.form["name"]
    limits.release(console().config, name)
    log("outgoing mail released", name=name, client=request.remote_addr)
    return done(f"{name} may send again.", url_for(".page"))
