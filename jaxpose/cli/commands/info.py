"""`jaxpose info`."""

import json

from jaxpose.cli.shared import (
    AsJson,
    ModelName,
    command,
)


@command
def info(model: ModelName, *, as_json: AsJson = False) -> bool:
    """Show what a model is, how it was trained, and its terms of use."""
    from jaxpose.model import describe
    from jaxpose.report.text import facts

    description = describe(model)
    if as_json:
        print(json.dumps(description, indent=2))
    else:
        print("\n".join(f"{title}: {value}" for title, value in facts(description)))
    return True
