"""Find objects by name with OWL-ViT."""

from typing import TypeVar

from jaxpose.data.samples import Box

Tag = TypeVar("Tag")
Found = list[tuple[Box, float]]

DETECTOR = "google/owlvit-base-patch32"
THRESHOLD = 0.1
EVERY = 3


def scale_for(width: int, height: int) -> float:
    return 1.0
