"""An evaluation as one HTML page that loads nothing and runs nothing.

Jinja escapes every value, and the page's own policy forbids scripts and remote content too.
"""

import jinja2

from mailfilter.config.version import VERSION
from mailfilter.evaluate.plots import plots
from mailfilter.evaluate.run import Evaluation
from mailfilter.verdict import rounded_down


def render(study: Evaluation, *, is_replay: bool) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mailfilter.evaluate", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        evaluation=study,
        is_spambase="auto" not in study.scores,
        plots=plots(study, is_replay),
        rounded_down=rounded_down,
        version=VERSION,
    )
