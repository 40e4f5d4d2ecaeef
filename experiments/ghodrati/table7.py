"""Table 7: MPPE at 8 views on the cars and bicycles of 3DObject, or on ETH-80's cows and cups."""

from experiments.common import beside, print_table
from experiments.ghodrati.study import CNN, FISHER, OBJECT_BINS, Study, main

PAPER = {"car": (95.8, 97.9), "bicycle": (98.1, 86.1)}
STAND_INS = ("cow", "cup")


def table(study: Study) -> None:
    categories = [name for name in STAND_INS if study.stand_in(f"eth80/{name}-train.csv")] or list(PAPER)

    def row(name: str) -> list[str]:
        data = study.objects(name)
        ours = [
            study.result(features, data, OBJECT_BINS).mppe if name in categories else None for features in (FISHER, CNN)
        ]
        return [name, *map(beside, ours, PAPER.get(name, (None, None)))]

    title = f"Table 7: MPPE at {OBJECT_BINS} bins ({study.boxes(study.objects(categories[0]))})"
    print_table(title, ("class", FISHER, CNN), map(row, dict.fromkeys([*categories, *PAPER])))


if __name__ == "__main__":
    main(__doc__, table)
