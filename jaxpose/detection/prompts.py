"""What the detector is asked for: a category's name, and rivals that turn look-alikes away."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxpose.nets.owlvit import TextTower
from jaxpose.records.errors import InputError
from jaxpose.runtime import caches, weights

PROMPT_TOKENS = 16
# CLIP's split into words, before byte-pair encoding.
_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"

# Class names of PASCAL VOC that are no English words.
_SPELLINGS = {"tvmonitor": "tv monitor", "diningtable": "dining table", "pottedplant": "potted plant"}
_FACES = ("face", "human face")
_VEHICLES = ("car", "bus", "truck", "van")
_VEHICLE_PARTS = ("wheel", "dashboard", "seat", "headlight", "door", "window")


class Query(NamedTuple):
    # The category, then its rivals.
    texts: tuple[str, ...]
    # By how much the category's logit beats its rivals' on a whole object.
    lead: float
    # Whether such objects are mostly small in a photo, and so worth more patches.
    small: bool = False


def query(category: str) -> Query:
    """Rivals that name a part tell far more than those that only say "a part", so vehicles have their own."""
    name = category.replace("_", " ").strip().lower()
    name = _SPELLINGS.get(name, name)
    thing = f"{'an' if name.startswith(tuple('aeiou')) else 'a'} {name}"
    if name in _FACES:
        # A head shot is a close-up of a part, so a face has no rivals.
        return Query((thing,), 0.0, small=True)
    if name in _VEHICLES:
        return Query((thing, "a steering wheel", *(f"{thing} {part}" for part in _VEHICLE_PARTS)), 1.0)
    return Query((thing, f"the interior of {thing}", f"a close-up of a part of {thing}"), -0.3)


def tokenise(source: str, prompts: Sequence[str]) -> np.ndarray:
    """CLIP's token ids, padded with zeros. OWL-ViT ships only the vocabulary and the merges."""
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

    files = (str(weights.locate(source, name)) for name in ("vocab.json", "merges.txt"))
    tokenizer = Tokenizer(models.BPE.from_file(*files, end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(_WORDS), "removed", invert=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    start, end = (tokenizer.token_to_id(f"<|{edge}oftext|>") for edge in ("start", "end"))
    tokens = np.zeros((len(prompts), PROMPT_TOKENS), np.int32)
    for row, prompt in zip(tokens, prompts, strict=True):
        ids = [start, *tokenizer.encode(prompt).ids, end]
        if len(ids) > PROMPT_TOKENS:
            raise InputError(f"The detector cannot read as much as {prompt!r}. Give a word or two as `category`.")
        row[: len(ids)] = np.array(ids)
    return tokens


def embeddings(source: str, prompts: Sequence[str]) -> np.ndarray:
    """The prompts' embeddings. They are cached, since the text tower takes longer to load than a picture to search."""

    def compute() -> np.ndarray:
        tower = TextTower(weights.read(source), weights.config(source))
        return np.asarray(jax.jit(lambda tower, tokens: jax.vmap(tower)(tokens))(tower, tokenise(source, prompts)))

    return caches.cached("prompts", (str(weights.locate(source).resolve()), *prompts), compute)
