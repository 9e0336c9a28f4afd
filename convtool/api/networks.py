"""The public function that runs a whole network."""

# Without this, `help` spells out each `ArrayLike` in several lines.
from __future__ import annotations

import os

import numpy as np
from numpy.typing import ArrayLike

from convtool import grammar
from convtool.api.arguments import Path, as_real_array, read_argument
from convtool.api.running import run_model
from convtool.network.choice import choose_model
from convtool.terms import DEFAULT_SEED


def run(
    x: ArrayLike,
    net: Path | None = None,
    *,
    model: Path | None = None,
    layer: str | None = None,
    weights: Path | None = None,
    seed: int = DEFAULT_SEED,
) -> np.ndarray:
    """Run a network or a trained model on each image, as `convtool run` does.

    Parameters
    ----------
    x : array_like of shape (N, C, H, W)
        The images. Leading axes may be left out, and masked values count as NaN. A `net` gets the values
        as they are. A `model` reads them as it would an .npy file, channels last included, and brings them
        to its own size and scale. Give it pixels as `load` does by default, or as it was trained on them.
    net : str or path-like, optional
        The layers, as in "conv:4,3 relu pool:2", or a file that holds such text. `convtool run --help` lists
        them. Give either `net` or `model`.
    model : str or path-like, optional
        A trained model: a file from `convtool train`, an ONNX or Keras file, or "hf:OWNER/NAME" for a model
        of the Hugging Face hub. ONNX and Keras need the `models` extra, and the hub needs the `hub` extra.
    layer : str, optional
        The name of the one stage to return. The layers of a `net` are named by kind and count, as in "conv1"
        and "pool2". By default it is the network's output.
    weights : str or path-like, optional
        A safetensors or .npz file with tensors for the layers of `net` that name a key, as in
        "conv:key=conv1". They are laid out as in PyTorch.
    seed : int, default 23455
        The seed of the random weights in `net`, from 0 to 2**32 - 1.

    Returns
    -------
    ndarray of float32
        The stage's feature maps, of shape (N, C', h, w), or its vectors, of shape (N, K), once it is flat.

    Raises
    ------
    ConvtoolError
        If both or neither of `net` and `model` are given, if `weights` comes with `model` or no layer uses
        it, if a file cannot be read, if a layer or a stage is unknown, if a layer does not fit its input, or
        if `x` is not a batch of images.

    Notes
    -----
    Random and trained weights are made for values from 0 to 1, but `load` gives a measurement in its own
    units. Load one with `divide_by`, such as 65535 for 16 bits, to get the command's answer.

    Examples
    --------
    >>> import numpy as np
    >>> import convtool
    >>> step = np.array([[0, 0, 1, 1, 1]] * 3)
    >>> convtool.run(step, "conv:sobel combine:magnitude")
    array([[[[4., 4., 0.]]]], dtype=float32)

    Five images go through random filters, to the end and then only as far as the pooling:

    >>> images = np.zeros((5, 3, 32, 32))
    >>> net = "conv:8,3 relu pool:2 flatten dense:10 softmax"
    >>> convtool.run(images, net).shape
    (5, 10)
    >>> convtool.run(images, net, layer="pool1").shape
    (5, 8, 15, 15)
    """
    chosen = choose_model(
        _optional_path(net),
        _optional_path(model),
        _optional_path(weights),
        read_argument("seed", grammar.seed, seed),
    )
    values = as_real_array(x)
    stage = chosen.network.node(layer).name if layer else None
    return run_model(chosen, values, stage)


def _optional_path(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)
