"""Table 5: faces in the wild (AFW), with missed detections counted as errors."""

from experiments.common import beside, print_table
from experiments.ghodrati import table2
from experiments.ghodrati.study import CNN, FACE_BINS, FISHER, Study, main

TOLERANCES_DEG = (15, 30)
PAPER = {name: table2.PAPER[name, True][3:] for name in (FISHER, CNN)} | {"Zhu and Ramanan": (81.0, 89.0)}


def table(study: Study) -> None:
    def row(name: str) -> list[str]:
        ours = [
            study.result(name, study.faces, FACE_BINS).fvp(n) if name in (FISHER, CNN) else None for n in TOLERANCES_DEG
        ]
        return [name, *map(beside, ours, PAPER[name])]

    title = f"Table 5: FVP for faces ({study.boxes(study.faces)}, trained on {study.faces.train.name})"
    print_table(title, ("method", *(f"within {n}" for n in TOLERANCES_DEG)), map(row, PAPER))


if __name__ == "__main__":
    main(__doc__, table)
