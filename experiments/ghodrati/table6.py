"""Table 6: detection and viewpoint together on PASCAL3D+. Bottles are left out, as in the paper."""

import bisect
from collections.abc import Sequence

import numpy as np

from experiments.common import beside, print_table
from experiments.ghodrati.study import CNN, FISHER, PASCAL_VIEWS, Study, main
from jaxpose.evaluation import precision
from jaxpose.records.errors import InputError

# AP, then AVP at 4, 8, 16 and 24 views for fisher+spm, and for decaf.
PAPER = {
    "aeroplane": (40.1, 26.7, 23.6, 16.3, 12.3, 24.5, 17.7, 11.2, 10.0),
    "bicycle": (48.0, 34.4, 27.6, 18.0, 12.6, 32.9, 27.7, 19.5, 12.9),
    "boat": (6.1, 2.3, 2.4, 1.5, 1.3, 2.4, 1.9, 1.7, 0.8),
    "bus": (54.1, 50.7, 50.3, 42.9, 40.2, 49.6, 49.6, 43.5, 39.8),
    "car": (36.1, 28.9, 26.6, 19.6, 15.9, 24.1, 23.3, 19.4, 16.7),
    "chair": (14.8, 11.1, 9.1, 7.4, 5.5, 10.7, 7.8, 6.3, 4.9),
    "diningtable": (9.1, 5.4, 6.0, 4.6, 4.6, 6.1, 4.8, 4.6, 4.5),
    "motorbike": (32.9, 29.4, 24.7, 15.9, 13.2, 27.6, 27.1, 20.6, 13.4),
    "sofa": (18.9, 17.3, 16.9, 13.8, 10.2, 14.2, 11.1, 10.5, 7.4),
    "train": (36.1, 32.5, 31.3, 29.0, 20.4, 32.2, 31.2, 28.6, 21.7),
    "tvmonitor": (33.2, 26.9, 26.5, 21.5, 15.0, 27.6, 26.4, 22.3, 18.9),
}
HEADS = [(name, views) for name in (FISHER, CNN) for views in PASCAL_VIEWS]


def _figures(study: Study, category: str, limit: float = np.inf) -> list[float]:
    """The maximum recall, AP, and each head's AVP. Detections count, best first, until AP reaches `limit`."""
    data = study.pascal(category)
    pairs, objects = study.detections(data), len(study.samples(data.test, category, "test"))
    score = np.array([found.score for found, _ in pairs])
    truth = np.array([label.azimuth_deg if label else np.nan for _, label in pairs])
    matched, order = ~np.isnan(truth), np.argsort(-score, kind="stable")

    def average_precision(count: int) -> float:
        return 100 * precision.average_precision(score[order[:count]], matched[order[:count]], objects)

    kept = order[: bisect.bisect(range(1, len(order) + 1), limit, key=average_precision)]
    figures = [100 * matched[kept].sum() / objects, average_precision(len(kept))]
    for name, views in HEADS:
        # A false detection is wrong whatever its angle, so it is given none.
        answers = np.zeros(len(pairs))
        answers[matched] = study.result(name, data, views).answer_deg
        figures.append(
            100 * precision.average_viewpoint_precision(score[kept], answers[kept], truth[kept], objects, views)
        )
    return figures


def _print(title: str, figures: dict[str, list[float]]) -> None:
    rows: dict[str, tuple[Sequence[float], Sequence[float]]] = {name: (figures[name], PAPER[name]) for name in figures}
    ours, paper = (np.mean(side, axis=0).round(1).tolist() for side in zip(*rows.values(), strict=True))
    rows["mean of these"] = ours, paper
    print_table(
        title,
        ("class", "maximum recall", "AP", *(f"{name} {views}" for name, views in HEADS)),
        ([name, *map(beside, ours, (None, *paper))] for name, (ours, paper) in rows.items()),
    )


def table(study: Study) -> None:
    if not study.detect:
        raise InputError("Table 6 scores detections. Leave out --given-boxes.")
    categories = [name for name in PAPER if study.stand_in(f"pascal3d/{name}-train.csv")] or list(PAPER)
    _print("Table 6: AP, and AVP by number of views", {name: _figures(study, name) for name in categories})
    # A better detector also finds the small and hidden objects, whose viewpoints are the hardest.
    cut = {name: _figures(study, name, PAPER[name][0]) for name in categories}
    _print("The same, with the detections cut off at the paper's AP", cut)


if __name__ == "__main__":
    main(__doc__, table)
