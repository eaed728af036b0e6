"""An evaluation as one HTML page that loads nothing and runs nothing.

Jinja escapes every value, and the page's own policy forbids scripts and remote content too.
"""

import base64

import jinja2

from mailfilter.report.plots import plots
from mailfilter.report.results import Evaluation
from mailfilter.report.spambase_study import SpambaseStudy
from mailfilter.report.tables import tables
from mailfilter.verdict import rounded_down
from mailfilter.version import VERSION


def render(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mailfilter.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["rounded_down"] = rounded_down
    return environment.get_template("page.html").render(
        evaluation=evaluation,
        is_spambase=isinstance(evaluation, SpambaseStudy),
        tables=tables(evaluation),
        plots=plots(evaluation),
        version=VERSION,
    )
