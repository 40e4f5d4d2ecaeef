"""Ghodrati et al.'s `decaf`: pooled activations of one layer of a convolutional network."""

from dataclasses import dataclass
from types import ModuleType
from typing import Annotated

from jaxtyping import Array, Float
from pydantic import Field

from jaxpose.features import pyramid
from jaxpose.geometry.framing import Framing
from jaxpose.methods.parts import Data, Encoder, Method, Params, Settings, require
from jaxpose.nets import alexnet, resnet
from jaxpose.nets.convolution import Network
from jaxpose.nets.transformer import Weights
from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.runtime import backbones, weights


@dataclass(frozen=True, kw_only=True)
class Cnn(Encoder):
    # A ResNet or an AlexNet: a hub id, a folder, or a safetensors file.
    backbone: str = "timm/resnet50.a1_in1k"
    # None is `layer3` of a ResNet, and `pool5` of an AlexNet.
    layer: str | None = None
    # Activations are averaged over a grid with this many cells a side.
    cells: Annotated[int, Field(ge=1, le=16)] = 6
    # Square roots of the averages, with every cell scaled to one length.
    root: bool = True
    # A crop has about this many pixels squared.
    size: Annotated[int, Field(ge=64, le=512)] = 224

    def framing(self, box_width: float, box_height: float) -> Framing:
        return self.sized(self.size)

    def _read(self) -> tuple[ModuleType, Weights]:
        """The module that builds the backbone, and its weights."""
        arrays = weights.read(self.backbone)
        for family in (resnet, alexnet):
            if family.recognises(arrays):
                return family, arrays
        raise InputError(
            f"{self.backbone} is no plain ResNet or AlexNet with torchvision's names. "
            "Use timm/resnet18.a1_in1k or timm/resnet50.a1_in1k."
        )

    def layer_names(self) -> list[str]:
        family, arrays = self._read()
        return list(family.layers(arrays))

    def adapt(self, method: Method, data: Data) -> Settings:
        if self._read()[0] is alexnet:
            require(self.size == alexnet.SIZE and self.aspect in (None, 1), "AlexNet takes size 224 and aspect 1")
            return {"aspect": 1.0}
        return super().adapt(method, data)

    def load_backbone(self) -> tuple[Network, Backbone]:
        family, arrays = self._read()
        layers, last = family.layers(arrays), self.layer or family.DEFAULT_LAYER
        require(last in layers, f"layer must be one of {', '.join(layers)}")
        try:
            return Network(layers, last), backbones.record(self.backbone, arrays)
        except KeyError as error:
            raise InputError(f"{self.backbone} has no array {error}. Save the whole state_dict again.") from error

    def features(self, params: Params, inputs: Array) -> Float[Array, " values"]:
        return self.pool(params.backbone(inputs))

    def pool(self, activations: Float[Array, "h w c"]) -> Float[Array, " values"]:
        cells = pyramid.average_cells(activations, self.cells, self.cells)
        return pyramid.join(cells if self.root else cells.reshape(1, -1), root=self.root)
