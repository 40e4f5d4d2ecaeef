"""The figures of the model card: the ready models on given boxes, on whole photos, and on pictures of other things."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import jaxpose
from experiments import common
from experiments.default_method import HEADER, figures
from jaxpose.data.sources import read_labelled

GIVEN = {
    "any": ("epfl-cars/test", "faces/aflw3d-test", "eth80/cow3d-test"),
    "car": ("pascal3d/car-val", "pascal3d/car-val-easy", "epfl-cars/test"),
    "face": ("faces/afw-test", "faces/aflw3d-test"),
}
OTHER_THINGS = ("eth80/cow-test", "eth80/cup-test", "faces/pointing04-train")


def main(arguments: argparse.Namespace) -> None:
    model, tables = jaxpose.load(arguments.model), GIVEN[arguments.model]
    rows = ([table, *figures(jaxpose.evaluate(model, arguments.data / f"{table}.csv"))] for table in tables)
    common.print_table("Given boxes", HEADER, rows)
    if arguments.model == "any":
        animals = jaxpose.evaluate(model, arguments.data / "animals/test.csv")
        print(f"\nOf {animals.count} horses and cows, {animals.within(45):.1%} are within 45 degrees.")
        return
    found = jaxpose.evaluate(model, arguments.data / f"{tables[0]}.csv", detect=True)
    common.print_table(f"Whole photos of {tables[0]}, misses counted", ("figure", "value"), found.table())

    def refusals() -> Iterator[list[str]]:
        for table in OTHER_THINGS:
            pictures = [sample.image for sample in read_labelled([arguments.data / f"{table}.csv"])][:: arguments.every]
            yield [table, str(len(pictures)), str(len(set(model.predict(pictures).image_index)))]

    if arguments.model == "car":
        common.print_table("Pictures with no car", ("data", "pictures", "given an angle"), refusals())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("model", choices=GIVEN)
    parser.add_argument("--every", type=int, default=1, help="search one in this many pictures of other things")
    common.run(parser, main)
