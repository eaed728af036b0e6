"""The first page: how much mail there was, what became of it, and what needs attention."""

import datetime
import math

from flask import Blueprint, render_template, request

from mailfilter.history.stats import UNPROVEN_ADVICE
from mailfilter.history.store import open_history, start_of
from mailfilter.web.charts import daily_chart
from mailfilter.web.console import console
from mailfilter.web.pages import outgoing

pages = Blueprint("overview", __name__)
pages.register_blueprint(outgoing.pages)

_PERIODS = (7, 14, 30, 90)  # days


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
    return render_template(
        "overview.html",
        stats=stats,
        waiting=waiting,
        unproven=unproven,
        unproven_advice=UNPROVEN_ADVICE,
        pushed_out=stats.total.scans + stats.total.outgoing - listed,
        days=days,
        periods=periods,
        chart=daily_chart(stats.days, datetime.date.today(), days),
    )
