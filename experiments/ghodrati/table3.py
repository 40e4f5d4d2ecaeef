"""Table 3: MPPE on the EPFL cars, beside the best earlier work."""

from collections.abc import Mapping, Sequence

from experiments.common import beside, print_table
from experiments.ghodrati import table2
from experiments.ghodrati.study import CAR_BINS, CNN, FISHER, Study, main

PAPER = {name: table2.PAPER[name, True][:3] for name in (FISHER, CNN)} | {
    "3D2PM-C Lin": (78.3, 69.0, 52.1),
    "3D2PM-D": (78.5, 69.8, 45.8),
}


def print_cars(study: Study, title: str, measure: str, paper: Mapping[str, Sequence[float]]) -> None:
    def row(name: str) -> list[str]:
        ours = [
            getattr(study.result(name, study.cars, n), measure) if name in (FISHER, CNN) else None for n in CAR_BINS
        ]
        return [name, *map(beside, ours, paper[name])]

    print_table(f"{title} ({study.boxes(study.cars)})", ("method", *(f"{n} bins" for n in CAR_BINS)), map(row, paper))


def table(study: Study) -> None:
    print_cars(study, "Table 3: MPPE for cars", "mppe", PAPER)


if __name__ == "__main__":
    main(__doc__, table)
