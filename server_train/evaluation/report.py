"""An evaluation as one self-contained HTML page."""

import base64
import io
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from server_train.evaluation.comparison import WITH_PROFILE, Evaluation, Result
from server_train.evaluation.metrics import METRICS

SIGNATURE = '<meta name="generator" content="ucww-edge">'
_SWEEP_NAMES = {"dim": "embedding size", "layers": "propagation layers"}


class Chart(NamedTuple):
    title: str
    image: str  # a data URL; as an image, the chart's text cannot act on the page


def report(evaluation: Evaluation, name: str) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    results = sorted(evaluation.results, key=lambda result: -result.metrics[f"ndcg@{evaluation.k}"].mean)
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        charts = list(_charts(evaluation, results))
    page = templates.get_template("report.html.jinja")
    return page.render(name=name, evaluation=evaluation, results=results, metrics=METRICS, charts=charts)


def _charts(evaluation: Evaluation, results: list[Result]) -> Iterator[Chart]:
    ndcg, ks = f"NDCG@{evaluation.k}", range(1, max(evaluation.ks) + 1)

    def lines(
        title: str, across: str, up: str, points: Callable[[Result], tuple[list[str] | range, list[float]]]
    ) -> Chart:
        axes = _axes(across, up)
        for at, result in enumerate(results):
            axes.plot(*points(result), label=result.model, color=f"C{at % 10}", linestyle="-" if at < 10 else "--")
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        return _chart(title, axes)

    yield lines("Precision against k", "k", "precision", lambda result: (ks, result.precision))
    yield lines("Recall against k", "k", "recall", lambda result: (ks, result.recall))
    yield lines(
        "Quality by history length",
        "items in the history",
        ndcg,
        lambda one: (list(one.by_history), list(one.by_history.values())),
    )
    for result in results:
        paths = {
            name.removeprefix("metapath "): value
            for name, value in result.details.items()
            if name.startswith("metapath ")
        }
        if paths and not result.model.endswith(WITH_PROFILE):
            shown = sorted(sorted(paths, key=lambda name: -abs(paths[name]))[:16], key=paths.__getitem__)
            axes = _axes("weight, for one standard deviation of the path's score", "")
            axes.barh([name.lstrip("#")[:40] for name in shown], [paths[name] for name in shown])
            yield _chart(f"Metapath weights of {result.model}", axes)
            break
    for key, figures in evaluation.sweeps.items():
        axes, means = _axes(_SWEEP_NAMES[key], ndcg), [figure.mean for figure in figures.values()]
        axes.errorbar(
            list(map(str, figures)), means, [one.high - one.mean for one in figures.values()], marker="o", capsize=3
        )
        yield _chart(f"kgep-paper with profiles, by {_SWEEP_NAMES[key]}", axes)


def _axes(across: str, up: str) -> Axes:
    axes = Canvas((6.4, 3.6), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.grid(alpha=0.25)
    return axes


def _chart(title: str, axes: Axes) -> Chart:
    image, canvas = io.BytesIO(), axes.get_figure(root=True)
    assert canvas is not None
    canvas.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return Chart(title, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())
