"""The public functions that each apply one layer to an array."""

# Without this, `help` spells out each `ArrayLike` in several lines.
from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from convtool import grammar
from convtool.api.arguments import Size, as_images, as_one_map, as_real_array, read_argument, read_optional
from convtool.api.running import run_model
from convtool.banks.bank import from_array as bank_from_array
from convtool.network.model import Model
from convtool.network.node import Node, make_node
from convtool.terms import POOL_METHODS


def convolve(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    mode: str | None = None,
    stride: Size = 1,
    dilation: Size = 1,
    padding: Size | None = None,
    border: str = "zero",
    correlate: bool = False,
    per_channel: bool = False,
    unit_sum: bool = False,
) -> np.ndarray:
    """Convolve images with a bank of filters, and add a bias. No activation follows.

    Parameters
    ----------
    x : array_like of shape (N, C, H, W)
        The images. Leading axes may be left out. Integers are not rescaled, and masked values count as NaN.
    weights : array_like of shape (F, C, kh, kw), (F, kh, kw), (kh, kw) or (kw,)
        F filters, or a single one. A full filter, of shape (C, kh, kw), gives one feature map that is summed
        over the channels. A 2-D kernel sees the luma if there are three channels, and otherwise filters the
        channels one by one.
    bias : float or array_like of shape (F,), optional
        The value to add to each filter's maps, or one value for all of them. By default nothing is added.
    mode : {"valid", "full", "same"}, optional
        The size of the output, as in `scipy.signal.convolve2d`. At a stride and a dilation of 1, its height
        is H - kh + 1, H + kh - 1 or H. The default is "valid", unless `padding` is given.
    stride : int or (int, int), default 1
        The step from one window to the next, or the steps down and across. In "same" mode the output has
        ceil(H / stride) rows.
    dilation : int or (int, int), default 1
        The distance between neighbouring taps of a kernel, or the distances down and across.
    padding : int or (int, int), optional
        The pixels to add on each side, or the rows and the columns. It takes the place of `mode`.
    border : {"zero", "edge", "reflect", "symmetric", "wrap"}, default "zero"
        What lies outside the image, as in `numpy.pad`.
    correlate : bool, default False
        Whether to slide the kernels as written, as PyTorch and Keras do, instead of flipping them.
    per_channel : bool, default False
        Whether to give a map for each filter and channel, with no sum over the channels and no luma.
    unit_sum : bool, default False
        Whether to divide each filter, or under `per_channel` each channel of it, by its sum. One whose sum is
        within 1e-6 of zero, relative to the sum of its magnitudes, is left as it is.

    Returns
    -------
    ndarray of float32
        The feature maps, of shape (N, F, h, w). Where the channels are filtered one by one, the shape is
        (N, F * C, h, w), in order of filter and then channel. An output is NaN if its window covers a NaN.

    Raises
    ------
    ConvtoolError
        If full filters do not have C channels, if the kernel is larger than the padded image, if the weights
        or biases are not finite, if the biases do not match the filters, if both `mode` and `padding` are
        given, if an option has a value that is not allowed, or if `x` is not a batch of images. A photo of
        shape (H, W, 3) must be transposed first.

    Examples
    --------
    A single bright pixel gives back the kernel, and a correlation gives it flipped:

    >>> import convtool
    >>> dot = [[0, 0, 0], [0, 1, 0], [0, 0, 0]]
    >>> convtool.convolve(dot, [[1, 2], [3, 4]])
    array([[[[1., 2.],
             [3., 4.]]]], dtype=float32)
    >>> convtool.convolve(dot, [[1, 2], [3, 4]], correlate=True)
    array([[[[4., 3.],
             [2., 1.]]]], dtype=float32)

    Eight full filters turn two colour images into eight maps each:

    >>> import numpy as np
    >>> convtool.convolve(np.ones((2, 3, 32, 32)), np.ones((8, 3, 5, 5)), mode="same", stride=2).shape
    (2, 8, 16, 16)
    """
    bank = bank_from_array(as_real_array(weights), correlate, None if bias is None else as_real_array(bias))
    node = make_node(
        "conv",
        kernels=[bank],
        mode=mode,
        stride=read_argument("stride", grammar.size, stride),
        dilation=read_argument("dilation", grammar.size, dilation),
        padding=read_optional("padding", grammar.padding, padding),
        border=border,
        per_channel=bool(per_channel),
        unit_sum=bool(unit_sum),
    )
    return _run_layer(node, as_images(x))


def pool(
    x: ArrayLike,
    size: Size | str = 2,
    *,
    stride: Size | None = None,
    method: str = "max",
    ceil: bool = False,
    mode: str = "valid",
) -> np.ndarray:
    """Reduce each window of each feature map to one value, such as its maximum.

    Parameters
    ----------
    x : array_like of shape (N, C, H, W)
        The feature maps. Leading axes may be left out, and masked values count as NaN.
    size : int, (int, int) or "global", default 2
        The side of a window, or its rows and columns. A "global" window is the whole map.
    stride : int or (int, int), optional
        The step from one window to the next, or the steps down and across. By default it is `size`, so that
        the windows do not overlap.
    method : {"max", "mean", "min", "median", "std", "sample"}, default "max"
        What to take of each window. The median of an even count is the mean of the two middle values, "std"
        is the standard deviation as in `numpy.std`, and "sample" is the window's first pixel. "avg" and
        "average" stand for "mean".
    ceil : bool, default False
        Whether to keep a ragged edge, where the last windows reach past the map. By default it is dropped.
    mode : {"valid", "same"}, default "valid"
        "same" centres the windows, as Keras does, and gives ceil(H / stride) rows whatever `ceil` is. With a
        stride of 1, "max" then dilates and "min" erodes.

    Returns
    -------
    ndarray of float32
        The pooled maps, of shape (N, C, h, w). By default h is (H - size) // stride + 1, and w likewise. Only
        the pixels inside the map take part in a window, and a NaN that takes part makes the output NaN.

    Raises
    ------
    ConvtoolError
        If the window is larger than the maps in "valid" mode without `ceil`, if an option has a value that is
        not allowed, or if `x` is not a batch of maps. A photo of shape (H, W, 3) must be transposed first.

    Examples
    --------
    >>> import convtool
    >>> x = [[1, 2, 3, 4, 5],
    ...      [6, 7, 8, 9, 0]]
    >>> convtool.pool(x)
    array([[[[7., 9.]]]], dtype=float32)
    >>> convtool.pool(x, method="mean", ceil=True)
    array([[[[4. , 6. , 2.5]]]], dtype=float32)
    """
    node = make_node(
        "pool",
        size=read_argument("size", grammar.window, size),
        stride=read_optional("stride", grammar.size, stride),
        method=None if method is None else grammar.one_of("pooling method", POOL_METHODS)(method),
        ceil=ceil,
        mode=mode,
    )
    return _run_layer(node, as_images(x))


def threshold(
    x: ArrayLike, at: float | str = "mean", *, binary: bool = False, below: bool = False
) -> np.ndarray:
    """Set the values that lie strictly below a level to 0.

    Parameters
    ----------
    x : array_like
        The values. If `at` is a number, they may have any shape. Otherwise they are feature maps of shape
        (N, C, H, W), whose leading axes may be left out. Masked values count as NaN.
    at : float, "mean" or "otsu", default "mean"
        The level. "mean" is each map's own mean, and "otsu" is its level by Otsu's method, as scikit-image's
        `threshold_otsu` finds it for floats. Both leave NaN out, and put no part of a constant map below it.
    binary : bool, default False
        Whether the values that are kept become 1.
    below : bool, default False
        Whether to keep the values below the level, and set the others to 0.

    Returns
    -------
    ndarray of float32
        An array of the same shape as `x`. NaN stays NaN, even with `binary`.

    Raises
    ------
    ConvtoolError
        If `at` is not "mean", "otsu" or a finite number, or if `x` is empty, ragged or not real. For "mean"
        and "otsu", also if `x` has over four axes or is a photo of shape (H, W, 3), which must be transposed.

    Examples
    --------
    >>> import convtool
    >>> convtool.threshold([1, 2, 3, 10])
    array([ 0.,  0.,  0., 10.], dtype=float32)
    >>> convtool.threshold([1, 2, 3, 10], 3, binary=True)
    array([0., 0., 1., 1.], dtype=float32)
    """
    values = as_real_array(x)
    level = read_argument("at", grammar.level, at)
    is_level_per_map = isinstance(level, str)
    maps = as_images(values) if is_level_per_map else as_one_map(values)
    node = make_node("threshold", at=level, binary=binary, below=below)
    return _run_layer(node, maps).reshape(values.shape)


def sigmoid(x: ArrayLike) -> np.ndarray:
    """Squash each value into the range from 0 to 1, as 1 / (1 + exp(-x)).

    Parameters
    ----------
    x : array_like
        The values, in any shape. Masked values count as NaN.

    Returns
    -------
    ndarray of float32
        An array of the same shape as `x`. NaN stays NaN.

    Raises
    ------
    ConvtoolError
        If `x` is empty, ragged or not real.

    Examples
    --------
    >>> import convtool
    >>> convtool.sigmoid([-2, 0, 2]).round(3)
    array([0.119, 0.5  , 0.881], dtype=float32)
    """
    return _activate("sigmoid", x)


def relu(x: ArrayLike) -> np.ndarray:
    """Set the negative values to 0.

    Parameters
    ----------
    x : array_like
        The values, in any shape. Masked values count as NaN.

    Returns
    -------
    ndarray of float32
        An array of the same shape as `x`. NaN stays NaN.

    Raises
    ------
    ConvtoolError
        If `x` is empty, ragged or not real.

    Examples
    --------
    >>> import convtool
    >>> convtool.relu([-2, 0, 2])
    array([0., 0., 2.], dtype=float32)
    """
    return _activate("relu", x)


def tanh(x: ArrayLike) -> np.ndarray:
    """Squash each value into the range from -1 to 1, by the hyperbolic tangent.

    Parameters
    ----------
    x : array_like
        The values, in any shape. Masked values count as NaN.

    Returns
    -------
    ndarray of float32
        An array of the same shape as `x`. NaN stays NaN.

    Raises
    ------
    ConvtoolError
        If `x` is empty, ragged or not real.

    Examples
    --------
    >>> import convtool
    >>> convtool.tanh([-2, 0, 2]).round(3)
    array([-0.964,  0.   ,  0.964], dtype=float32)
    """
    return _activate("tanh", x)


def absolute(x: ArrayLike) -> np.ndarray:
    """Take the absolute value of each value, as the layer `abs` does.

    Parameters
    ----------
    x : array_like
        The values, in any shape. Masked values count as NaN.

    Returns
    -------
    ndarray of float32
        An array of the same shape as `x`. NaN stays NaN.

    Raises
    ------
    ConvtoolError
        If `x` is empty, ragged or not real.

    Examples
    --------
    >>> import convtool
    >>> convtool.absolute([-2, 0, 2])
    array([2., 0., 2.], dtype=float32)
    """
    return _activate("abs", x)


def softmax(x: ArrayLike) -> np.ndarray:
    """Turn scores into probabilities, as exp(x) divided by its sum over the classes.

    Parameters
    ----------
    x : array_like of shape (N, C, H, W), (C, H, W), (N, K) or (K,)
        The scores. The classes are the C channels of each pixel, or the K values of each vector, so an array
        with two axes is N vectors and not one map. Masked values count as NaN.

    Returns
    -------
    ndarray of float32
        An array of the same shape as `x`, which sums to 1 over the classes. One NaN makes all the classes of
        its pixel or vector NaN.

    Raises
    ------
    ConvtoolError
        If `x` is empty, ragged or not real, or has over four axes. A photo of shape (H, W, 3) must be
        transposed first.

    Examples
    --------
    >>> import convtool
    >>> convtool.softmax([[1, 2, 3], [5, 5, 5]]).round(3)
    array([[0.09 , 0.245, 0.665],
           [0.333, 0.333, 0.333]], dtype=float32)
    """
    values = as_real_array(x)
    # A vector of K scores becomes one pixel with K channels.
    maps = as_images(values if values.ndim > 2 else values[..., np.newaxis, np.newaxis])
    return _run_layer(make_node("softmax"), maps).reshape(values.shape)


def _activate(kind: str, x: ArrayLike) -> np.ndarray:
    values = as_real_array(x)
    return _run_layer(make_node(kind), as_one_map(values)).reshape(values.shape)


def _run_layer(node: Node, images: np.ndarray) -> np.ndarray:
    return run_model(Model.of([node]), images)
