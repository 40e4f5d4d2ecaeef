"""Table 4: the median error on the EPFL cars, answering with bin centres."""

from experiments.ghodrati.study import CNN, FISHER, Study, main
from experiments.ghodrati.table3 import print_cars

PAPER = {
    FISHER: (12.5, 6.75, 5.0),
    CNN: (13.5, 7.75, 6.0),
    "3D2PM-C Lin": (11.1, 6.9, 4.7),
    "3D2PM-D": (12.9, 7.2, 5.8),
}


def table(study: Study) -> None:
    print_cars(study, "Table 4: median error in degrees for cars", "median_error", PAPER)


if __name__ == "__main__":
    main(__doc__, table)
