"""A model's parameters are one flat vector. A layout names its blocks."""

from dataclasses import dataclass
from math import prod

from bayeslogit.blocks import Array

type Parameters = dict[str, Array]  # by block; any leading axes, such as draws, come first


@dataclass(frozen=True)
class Layout:
    shapes: dict[str, tuple[int, ...]]  # in the order of the vector
    extra: str | None = None  # a last block, of any length, that a vector may leave out

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes.values()))

    def split(self, flat: Array) -> Parameters:
        """From shape (..., size)."""
        if flat.shape[-1] < self.size or (flat.shape[-1] > self.size and not self.extra):
            raise ValueError(f"{flat.shape[-1]} parameters don't match a model with {self.size}")
        blocks, start = {}, 0
        for name, shape in self.shapes.items():
            blocks[name] = flat[..., start : start + prod(shape)].reshape(*flat.shape[:-1], *shape)
            start += prod(shape)
        return blocks | ({self.extra: flat[..., start:]} if self.extra else {})
