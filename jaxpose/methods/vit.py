"""The default method: DINOv2 patch tokens under the circular head."""

import json

from jaxpose import weights
from jaxpose.errors import InputError
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.nets.transformer import fast_dtype


def load_dinov2(source: str, dtype: str = "auto") -> tuple[Dinov2, str]:
    """The network of a hub id or a folder, and the checksum of its weights."""
    try:
        config = json.loads(weights.locate(source, "config.json").read_bytes())
        if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
            raise KeyError("model_type")
        arrays = weights.read(source)
        return Dinov2(arrays, config, dtype=fast_dtype() if dtype == "auto" else dtype), weights.checksum(arrays)
    except (KeyError, json.JSONDecodeError) as error:
        raise InputError(
            f"{source} is not a DINOv2 model that jaxpose reads. Use facebook/dinov2-small or facebook/dinov2-base."
        ) from error
