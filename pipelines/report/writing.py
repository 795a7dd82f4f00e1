"""A report's three formats. In each, users' labels and titles stay text."""

import re
from collections.abc import Callable

from pipelines.markdown import cell_text, markdown_table, plain
from pipelines.report.findings import Findings
from pipelines.report.sections import Section, sections

STAMP = "Written by reelfuse report"
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}


def _html(experiments: list[Findings]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from pipelines.report import charts, items
    from pipelines.report.painted import painted

    pages = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0], ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["cell"] = cell_text
    return pages.get_template("page.html").render(
        experiments=experiments, stamp=STAMP, charts=charts, items=items, painted=painted, sections=sections
    )


def _markdown(experiments: list[Findings]) -> str:
    blocks = [f"<!-- {STAMP} -->"]
    for one in experiments:
        blocks += [f"# {one.name}", plain(" ".join(one.recommendation))]
        blocks += [f"> {plain(caution)}." for caution in one.cautions]
        for section in sections(one):
            blocks += [f"## {section.title}", plain(section.note), markdown_table(section.table, cell=400)]
    return "\n\n".join(blocks) + "\n"


def _latex(experiments: list[Findings]) -> str:
    tables = [_latex_table(one, section) for one in experiments for section in sections(one)]
    return "\n\n".join([f"% {STAMP}. It needs \\usepackage{{booktabs}}.", *tables]) + "\n"


def _latex_table(findings: Findings, section: Section) -> str:
    header = list(section.table[0])
    columns = "".join("l" if isinstance(value, str) else "r" for value in section.table[0].values())
    first, *lines = (
        " & ".join(map(_escaped, row)) + r" \\" for row in [header, *(row.values() for row in section.table)]
    )
    cautions = [f"{one}." for one in findings.cautions] if section.key == "ranking" else []
    caption = _escaped(" ".join([f"{findings.name}: {section.title.lower()}.", section.note, *cautions]))
    return "\n".join(
        [
            rf"\begin{{table}}\centering\caption{{{caption}}}",
            *(rf"\begin{{tabular}}{{{columns}}}\toprule", first, r"\midrule", *lines),
            r"\bottomrule\end{tabular}\end{table}",
        ]
    )


def _escaped(value: object) -> str:
    return re.sub(".", lambda one: LATEX.get(one[0], one[0]), " ".join(cell_text(value).split()))


WRITERS: dict[str, tuple[str, Callable[[list[Findings]], str]]] = {
    "html": (".html", _html),
    "markdown": (".md", _markdown),
    "latex": (".tex", _latex),
}
