"""Table 2: the suppression of neighbouring viewpoints."""

from experiments.common import beside, print_table
from experiments.ghodrati.study import CAR_BINS, CNN, FACE_BINS, FISHER, Study, main

PAPER = {
    (FISHER, False): (81.8, 71.2, 46.4, 70.3, 84.2),
    (FISHER, True): (80.6, 72.2, 51.8, 78.6, 90.6),
    (CNN, False): (72.0, 62.1, 39.1, 67.9, 82.3),
    (CNN, True): (76.6, 67.8, 45.9, 86.5, 93.4),
}


def table(study: Study) -> None:
    cars, faces = study.cars, study.faces

    def row(name: str, suppress: bool) -> list[str]:
        ours = [study.result(name, cars, bins, suppress=suppress).mppe for bins in CAR_BINS]
        ours += map(study.result(name, faces, FACE_BINS, suppress=suppress).fvp, (15, 30))
        return [name, "yes" if suppress else "no", *map(beside, ours, PAPER[name, suppress])]

    title = f"Table 2: MPPE for cars ({study.boxes(cars)}), FVP for faces ({study.boxes(faces)})"
    header = ("features", "suppression", *(f"{bins} bins" for bins in CAR_BINS), "within 15", "within 30")
    print_table(title, header, (row(*key) for key in PAPER))


if __name__ == "__main__":
    main(__doc__, table)
