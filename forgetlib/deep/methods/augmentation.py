"""The usual augmentation for small images."""

import numpy as np
import torch
from torch import Tensor

from forgetlib.arrays import Ints
from forgetlib.errors import InputError


def shift_and_flip(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Move each image by up to an eighth of its side, reflecting at the edge, and mirror half."""
    if images.ndim != 4:
        raise InputError("augmentation needs images of shape (count, channels, height, width)")
    rows, columns = (_moved(len(images), side, rng) for side in images.shape[2:])
    columns = np.where(rng.random((len(images), 1)) < 0.5, columns[:, ::-1], columns)
    places = np.arange(len(images))[:, None, None], rows[:, :, None], columns[:, None, :]
    index = tuple(torch.as_tensor(part, device=images.device) for part in places)
    return images.permute(0, 2, 3, 1)[index].permute(0, 3, 1, 2)


def _moved(count: int, side: int, rng: np.random.Generator) -> Ints:
    reach = side // 8
    padded = np.pad(np.arange(side), reach, mode="reflect")
    return np.asarray(padded[rng.integers(2 * reach + 1, size=(count, 1)) + np.arange(side)])
