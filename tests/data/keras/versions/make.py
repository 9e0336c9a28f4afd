"""Write a model of the layers that differ between versions of Keras, and its prediction for ../input.png.

python make.py keras        # once under each version of Keras 3, with KERAS_BACKEND=numpy
python make.py tf_keras     # Keras 2
"""

import importlib
import importlib.metadata
import sys
from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).parent
keras = importlib.import_module(sys.argv[1])
layers, VERSION = keras.layers, importlib.metadata.version(sys.argv[1])
rng = np.random.RandomState(0)
pixels = np.float32([Image.open(HERE.parent / "input.png")]) / 255


def inner_model(**keywords):
    start = keras.Input((4, 3, 2))
    return keras.Model(start, layers.BatchNormalization()(start, **keywords))


image = keras.Input(pixels.shape[1:])
large = layers.Conv2D(2, 1)(image)
small = layers.AveragePooling2D(5)(large)
branches = [
    layers.BatchNormalization()(small, training=True),
    layers.BatchNormalization(axis=1)(small, training=True),
    layers.BatchNormalization(trainable=False)(small, training=True),
    inner_model()(small, training=True),
    inner_model(training=False)(small, training=True),
    inner_model(training=True)(small),
    layers.RandomCrop(4, 4)(large),
    layers.RandomCrop(3, 7)(large),
    layers.RandomCrop(6, 5)(small),
    layers.RandomRotation(0.3)(layers.RandomFlip()(layers.Dropout(0.5)(small))),
    layers.UnitNormalization()(small * 1e-8),
]
if VERSION.startswith("2"):
    import tensorflow as tf

    branches += [
        tf.math.l2_normalize(small),
        tf.math.l2_normalize(small, [1, 2]),
        tf.math.l2_normalize(small, -1, epsilon=4.0),
        tf.reduce_sum(small, []),
        tf.transpose(tf.transpose(small) * [[[[1.0]]], [[[2.0]]]]),
    ]
else:
    branches += [keras.ops.average(small, axis=1), small * keras.ops.average(small)]
model = keras.Model(image, layers.Concatenate()([layers.Flatten()(branch) for branch in branches]))
for weight in model.weights:
    weight.assign(rng.uniform(0.1 if len(weight.shape) == 1 else -1, 1, weight.shape).astype("f4"))
model.save(str(HERE / f"{VERSION}.keras"))
np.save(HERE / f"{VERSION}.npy", model.predict(pixels, verbose=0))
