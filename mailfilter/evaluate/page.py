"""An evaluation as one HTML page that loads nothing and runs nothing, and its plots.

Jinja escapes every value, and the page's own policy forbids scripts and remote content too. No text
from a message is ever drawn.
"""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from mailfilter.config.model_names import MODEL_NAMES
from mailfilter.config.version import VERSION
from mailfilter.evaluate.results import Evaluation
from mailfilter.evaluate.spambase_study import LogisticTrial, best_trial
from mailfilter.models.metrics import roc_points
from mailfilter.models.transforms import TRANSFORMS
from mailfilter.models.tree import Node
from mailfilter.scoring.clues.classics import condition
from mailfilter.verdict import SPAM_SCORE, rounded_down

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _ORANGE, _GREEN, _RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
_PALETTE = ("#000000", "#b5b5b5", _BLUE, _ORANGE, "#56b4e9", _GREEN, "#cc79a7", _RED)
_COLOURS: dict[str, str] = dict(zip(MODEL_NAMES, _PALETTE, strict=True))
_PERCENT = FuncFormatter(lambda rate, _: f"{100 * rate:g}%")
_WIDTH, _DPI = 9.0, 130
_BINS = 40
_TREE_LEVELS = 4


def render(study: Evaluation, *, is_replay: bool) -> str:
    plots = {"roc": _roc(study), "scores": _histograms(study), "curve": _learning_curve(study)}
    if trials := study.fields.get("logistic"):
        plots["penalty"] = regularization_figure(trials)
    plots["tree"] = _tree(study.run.classics.pruned_tree.nodes_)
    loader = jinja2.PackageLoader("mailfilter.evaluate", ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters.update(png=_png, rounded_down=rounded_down)
    facts = {"is_replay": is_replay, "tree_levels": _TREE_LEVELS, "version": VERSION}
    return templates.get_template("page.html").render(facts, evaluation=study, plots=plots)


def regularization_figure(trials: list[LogisticTrial]) -> Figure:
    figure = Figure((_WIDTH, 3.8), layout="constrained")
    training, test = figure.subplots(1, 2, sharey=True)
    for kind, colour in zip(TRANSFORMS, (_ORANGE, _GREEN, _BLUE, _RED), strict=True):
        own = [trial for trial in trials if trial.transform == kind]
        penalties = [trial.regularization for trial in own]
        training.plot(penalties, [trial.training_error for trial in own], color=colour)
        test.plot(penalties, [trial.test_error for trial in own], color=colour, label=kind)
    best = best_trial(trials)
    point = (best.regularization, best.test_error)
    test.plot(*point, "o", color="black")
    label = f"{best.test_error:.1%} at λ = {best.regularization:g}"
    test.annotate(label, point, (0, -16), textcoords="offset points", ha="center")
    for axes, title in ((training, "Training error"), (test, "Test error")):
        _dress(axes, "penalty λ", "", title=title, xticks=range(0, 21, 4))
    figure.legend(loc="outside right center", frameon=False, title="transform")
    return figure


def _png(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=_DPI, metadata={"Software": None})
    return base64.b64encode(image.getvalue()).decode()


def _line(name: str) -> dict[str, Any]:
    """`text` is wide and underneath, so that it shows even where `auto` is the same."""
    wide = {"linewidth": 4, "zorder": 1.9} if name == "text" else {}
    return {"label": name, "color": _COLOURS[name], **wide}


def _dress(axes: Axes, across: str, up: str, **settings: Any) -> None:
    axes.set(xlabel=across, ylabel=up, axisbelow=True, **settings)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(_PERCENT)


def _roc(study: Evaluation) -> Figure:
    figure = Figure((_WIDTH, 4.6), layout="constrained")
    axes, labels = figure.subplots(), study.labels
    edge = 0.5 / max(int((~labels).sum()), 10)  # stands for 0, which a logarithmic axis lacks
    for name, scores in study.scores.items():
        false, true, _ = roc_points(labels, scores)
        axes.plot(false.clip(min=edge), true, drawstyle="steps-post", **_line(name))
        flagged = scores >= SPAM_SCORE
        point = max(flagged[~labels].mean(), edge), flagged[labels].mean()
        axes.plot(*point, "o", color=_COLOURS[name], mec="white", markersize=8, zorder=3)
    axes.set(xscale="log", xlim=(edge / 1.15, 1), ylim=(0, 1.02))
    _dress(axes, "wanted mail flagged (logarithmic)", "spam caught")
    axes.xaxis.set_major_formatter(_PERCENT)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _histograms(study: Evaluation) -> Figure:
    rows = -(-len(study.scores) // 2)
    figure = Figure((_WIDTH, 1.9 * rows + 0.4), layout="constrained")
    for place, (name, scores) in enumerate(study.scores.items(), 1):
        axes = figure.add_subplot(rows, 2, place)
        # Bins start at the threshold, so that none holds mail from both sides of it.
        width = max(float(np.ptp(scores)), 1.0) / _BINS
        first, last = np.floor((np.array([scores.min(), scores.max()]) - SPAM_SCORE) / width)
        edges = SPAM_SCORE + width * np.arange(first - 1, last + 3)
        for is_spam, colour, kind in ((False, _BLUE, "wanted"), (True, _RED, "spam")):
            counts, _ = np.histogram(scores[study.labels == is_spam], edges)
            axes.stairs(counts, edges, fill=True, color=colour, alpha=0.6, label=kind)
        axes.axvline(SPAM_SCORE, color="black", linestyle="--", linewidth=1, label="threshold")
        across, up = "score" if place > 2 * rows - 2 else "", "messages" if place % 2 else ""
        _dress(axes, across, up, yscale="log", title=name)
        axes.set_ylim(0.6, max(axes.get_ylim()[1], 12))
        axes.yaxis.set_major_formatter("{x:,.0f}")
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _learning_curve(study: Evaluation) -> Figure:
    figure = Figure((_WIDTH, 4.0), layout="constrained")
    axes, sizes = figure.subplots(), list(study.curve)
    for name in study.scores:
        errors = [point[name] for point in study.curve.values()]
        axes.plot(sizes, errors, "o-", markersize=4, **_line(name))
    _dress(axes, "messages (logarithmic)", "error", xscale="log", ylim=(0, None))
    ticks = sizes[:: -(len(sizes) // 9 + 1)]
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _tree(nodes: list[Node]) -> Figure:
    """The root is on the left, and each last node drawn has a row of its own."""
    figure = Figure(layout="constrained")
    axes, rows = figure.subplots(), 0

    def draw(index: int, level: int) -> float:
        nonlocal rows
        node = nodes[index]
        counts = f"{node.spam:,} spam, {node.ham:,} wanted"
        if node.is_leaf or level == _TREE_LEVELS:
            row, rows = float(rows), rows + 1
            text = counts if node.is_leaf else f"{counts} …"
            fill = "#f7d9c4" if node.log_odds > 0 else "#cce3f0"
        else:
            yes, no = draw(node.left + 1, level + 1), draw(node.left, level + 1)
            row, fill = (yes + no) / 2, "white"
            text = condition(node, ">").replace(" of ", " of\n")
            for child, answer in ((yes, "yes"), (no, "no")):
                axes.plot([level, level, level + 1], [row, child, child], color="#999999", lw=1)
                axes.text(level + 0.36, child - 0.08, answer, fontsize=8, color="#555555")
        box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": "#999999"}
        axes.text(level, row, text, ha="center", va="center", size=8.5, bbox=box, parse_math=False)
        return row

    draw(0, 0)
    axes.set(xlim=(-0.5, _TREE_LEVELS + 0.5), ylim=(rows - 0.4, -0.6))
    axes.set_axis_off()
    figure.set_size_inches(_WIDTH, 0.5 * rows + 0.3)
    return figure
