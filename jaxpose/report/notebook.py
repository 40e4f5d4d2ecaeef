"""How results and models show in a notebook."""

from collections.abc import Mapping
from typing import Any

from jaxpose.evaluation import Evaluation
from jaxpose.predictions import Predictions
from jaxpose.report import page
from jaxpose.report.text import facts

MOST_CARDS = 8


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
    cards = [page.card(row) for row in answered[:MOST_CARDS]]
    return page.render("display.html", notes=[summary, *errors[:MOST_CARDS]], cards=cards, table=[], charts={})


def evaluation_html(evaluation: Evaluation) -> str:
    charts = page.charts(evaluation)
    return page.render("display.html", notes=evaluation.notes, cards=[], table=evaluation.table(), charts=charts)


def model_html(info: Mapping[str, Any]) -> str:
    return page.render("display.html", notes=[], cards=[], table=facts(info), charts={})
