"""The default `fit` as a whole process, against a checkout of an earlier release. Both start with empty caches."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmarks.angles import TABLES
from experiments.benchmarks.harness import ROOT, Case, process
from experiments.benchmarks.toys import toy_tables


def cases(data: Path | None, keep: Path, released: Path | None) -> Iterator[Case]:
    if released is None:
        return
    name, (train, test) = (
        ("epfl-cars", (data / table for table in TABLES["epfl-cars"])) if data else ("toys", toy_tables(keep))
    )
    with tempfile.TemporaryDirectory() as scratch:
        # `angles` then finds our model.
        models = {ROOT: keep / f"{name}.safetensors", released: Path(scratch, "released.safetensors")}
        models[ROOT].unlink(missing_ok=True)
        ours, theirs = (
            process("jaxpose", "fit", train, "--out", model, root=root, JAX_COMPILATION_CACHE_DIR=f"{scratch}/{side}")
            for side, (root, model) in enumerate(models.items())
        )

        def errors(*_: str) -> str:
            results = (
                process("jaxpose", "evaluate", model, test, "--json", root=root)() for root, model in models.items()
            )
            return "mean error {:.2f} / {:.2f}".format(*(json.loads(result)["mean_error"] for result in results))

        yield Case(f"default fit, {name}, first run", ours, {"the release": theirs}, errors, repeats=0)
