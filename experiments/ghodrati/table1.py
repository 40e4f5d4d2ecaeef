"""Table 1: features and encodings, without suppression, on given and on detected boxes."""

from experiments.common import beside, print_table
from experiments.ghodrati.study import FACE_BINS, REPRESENTATIONS, Study, main

PAPER = (
    (56.6, 54.8, 43.4, 49.4),
    (68.4, 68.2, 51.1, 54.3),
    (82.1, 80.1, 73.3, 69.7),
    (82.8, 81.8, 75.8, 70.3),
    (77.2, 72.0, 77.3, 67.9),
)


def table(study: Study) -> None:
    cars, faces = study.cars, study.faces

    def row(name: str, paper: tuple[float, ...]) -> list[str]:
        # The stand-in cars are a detector's crops, and have no labelled boxes.
        ours = [
            None if cars.cropped else study.result(name, cars, 8, suppress=False, detect=False).mppe,
            study.result(name, cars, 8, suppress=False).mppe if cars.cropped or study.detect else None,
            study.result(name, faces, FACE_BINS, suppress=False, detect=False).fvp(15),
            study.result(name, faces, FACE_BINS, suppress=False).fvp(15) if study.detect else None,
        ]
        return [name, *map(beside, ours, paper)]

    header = ("features", "cars, given", "cars, detected", "faces, given", "faces, detected")
    print_table("Table 1: MPPE at 8 bins for cars, FVP within 15 for faces", header, map(row, REPRESENTATIONS, PAPER))


if __name__ == "__main__":
    main(__doc__, table)
