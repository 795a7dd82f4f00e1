"""A report's charts, each as an SVG picture in a data URL."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, MaxNLocator

import fusion
from pipelines.report.findings import Findings

COLOURS = ["#2b6cb0", "#dd6b20", "#2f855a", "#b83280", "#6b46c1", "#b7791f", "#2c7a7b", "#c53030"]
STYLE = {
    "text.parse_math": False,
    "svg.hashsalt": "reelfuse",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#a0aec0",
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
}
GRID = 120
ATTENDED_ROWS, LINES = 500, 12


class Chart(NamedTuple):
    title: str
    note: str
    picture: str


def charts(findings: Findings) -> list[Chart]:
    drawn = [
        (
            "Attention over time",
            "The weight of each part of a row, where 1 is even. Grey is single rows, and blue the mean.",
            _attention,
        ),
        (
            "Learning curves",
            "The dev score after each epoch, for the first seed. A dot marks the epoch that was kept.",
            _curves,
        ),
        (
            "Cost against quality",
            "The mean time of one training, without any search. On a GPU, several seeds share it.",
            _costs,
        ),
        (
            "The gate over the two inputs",
            "Left, the first input's share. Right, the prediction. Dots are the rows.",
            _gate,
        ),
    ]
    return [
        Chart(title, note, picture) for title, note, draw in drawn if (picture := _picture(draw, findings))
    ]


def _picture(draw: Callable[[Figure, Findings], bool], findings: Findings) -> str:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure((9, 3.6), layout="constrained")
        if not draw(figure, findings):
            return ""
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"


def _first_fit(findings: Findings, row: dict[str, Any]) -> dict[str, Any]:
    return findings.saved(findings.fits[row["model"], row["inputs"]][0])


def _curves(figure: Figure, findings: Findings) -> bool:
    histories = [(findings.label(row), _first_fit(findings, row)["history"]) for row in findings.ranked]
    if not (shown := [pair for pair in histories if pair[1]][: len(COLOURS)]):
        return False
    axes = figure.subplots()
    for label, history in shown:
        axes.plot(
            np.arange(len(history)) + 1, history, "o-", markevery=[int(np.argmax(history))], label=label
        )
    amounts = _first_fit(findings, findings.best)["fitted"]["task"]["kind"] == "regression"
    axes.set(xlabel="epoch", ylabel="Spearman, or − squared error" if amounts else "macro average precision")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper")
    return True


def _attention(figure: Figure, findings: Findings) -> bool:
    """Of the first model that attends to steps, among those with most inputs."""
    attending = [row for row in findings.ranked if issubclass(findings.kind(row), fusion.LSTM)]
    if not (row := max(attending, key=lambda row: row["inputs"].count("+"), default=None)):
        return False
    store, names = findings.store, row["inputs"].split("+")
    query = "SELECT DISTINCT id FROM predictions WHERE experiment = ? AND split = ? ORDER BY hash(id)"
    have = {one for name in names for one in store.ids(name)}
    ids = [one for (one,) in store.sql(query, [findings.name, row["split"]]).fetchall() if one in have]
    weights = fusion.trained(store, findings.name, row["model"], names).attention(store, ids[:ATTENDED_ROWS])
    times = np.linspace(0, 1, GRID, endpoint=False)
    for number, (name, rows) in enumerate(weights.items(), 1):
        curves = np.array([len(one) * one[(times * len(one)).astype(int)] for one in rows if len(one)])
        axes = figure.add_subplot(
            1, len(weights), number, title=name, xlabel="from the first step to the last"
        )
        if len(curves):
            axes.plot(times, curves[:LINES].T, color="#a0aec0", linewidth=0.5, alpha=0.6)
            axes.plot(times, curves.mean(0), linewidth=2)
        axes.set_ylim(bottom=0)
    figure.suptitle(findings.label(row))
    return bool(weights)


def _costs(figure: Figure, findings: Findings) -> bool:
    axes = figure.subplots()
    for number, row in enumerate(findings.ranked[: 3 * len(COLOURS)]):
        seconds = np.mean([fit.seconds for fit in findings.fits[row["model"], row["inputs"]]])
        axes.plot(
            max(float(seconds), 0.001), row["mean"], "os^"[number // len(COLOURS)], label=findings.label(row)
        )
    axes.set(xscale="log", xlabel="seconds", ylabel=f"{findings.best['split']} {findings.best['metric']}")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    figure.legend(loc="outside right upper", ncols=1 + (len(findings.ranked) > 16))
    return True


def _gate(figure: Figure, findings: Findings) -> bool:
    """Only two inputs of one value each can be drawn."""
    gated, store = findings.gated, findings.store
    if not gated or list(_first_fit(findings, gated)["fitted"]["widths"].values()) != [1, 1]:
        return False
    names = gated["inputs"].split("+")
    model = fusion.trained(store, findings.name, gated["model"], names)
    ids = sorted(set(store.ids(names[0])) & set(store.ids(names[1])))[:1000]
    points = [store.matrix(name, ids)[:, 0] for name in names]
    grid = np.meshgrid(*(np.linspace(values.min(), values.max(), GRID) for values in points))
    x = [axis.reshape(-1, 1) for axis in grid]
    surfaces = {
        f"share of {names[0]}": np.asarray(model.shares(x))[:, 0],
        "output": model.predict_proba(x)[:, -1],
    }
    for axes, (title, values) in zip(figure.subplots(1, 2), surfaces.items(), strict=True):
        figure.colorbar(axes.contourf(*grid, values.reshape(GRID, GRID), 10, cmap="RdBu_r"), label=title)
        axes.scatter(*points, 3, "black", alpha=0.5, linewidths=0)
        axes.set(xlabel=names[0], ylabel=names[1])
    return True
