"""How results and models show in a notebook."""

from collections.abc import Mapping
from typing import Any

from jaxpose.evaluation.result import Evaluation
from jaxpose.records.display import as_html
from jaxpose.records.predictions import Predictions
from jaxpose.report.text import facts

MOST_CARDS = 8


def _page() -> Any:
    # Every model imports this file, and must not wait for matplotlib.
    from jaxpose.report import page

    return page


@as_html.register
def predictions_html(predictions: Predictions) -> str:
    answered = [row for row in predictions.rows if row.status == "ok"]
    errors = [row.error for row in predictions.rows if row.status == "error"]
    counts = {
        "objects": len(answered),
        "not shown": max(0, len(answered) - MOST_CARDS),
        "pictures with no object": len(predictions.rows) - len(predictions),
        "errors": len(errors),
    }
    summary = ", ".join(f"{what}: {count}" for what, count in counts.items() if count) or "no objects"
    cards = [_page().card(row) for row in answered[:MOST_CARDS]]
    return _page().render("display.html", notes=[summary, *errors[:MOST_CARDS]], cards=cards, table=[], charts={})


@as_html.register
def evaluation_html(evaluation: Evaluation) -> str:
    charts = _page().charts(evaluation)
    return _page().render(
        "display.html",
        evaluation=evaluation,
        notes=evaluation.notes,
        cards=[],
        table=evaluation.details(),
        charts=charts,
    )


def model_html(info: Mapping[str, Any]) -> str:
    return _page().render("display.html", notes=[], cards=[], table=facts(info), charts={})
