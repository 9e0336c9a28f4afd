"""Write Functional models, each with what Keras gives for ../input.png at every layer.

    python make.py keras                  # Keras 3; `tf_keras` for Keras 2
    python make.py keras FOLDER NAME...   # keras.applications instead, which are too large to commit

The tests also check the models in the folder that CONVTOOL_KERAS_MODELS names.
"""

import importlib
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

HERE = Path(__file__).parent
keras = importlib.import_module(sys.argv[1])
layers, MAJOR = keras.layers, 3 if sys.argv[1] == "keras" else 2
rng = np.random.RandomState(0)


def unet(image):
    skip = layers.Conv2D(4, 3, padding="same", activation="gelu")(layers.CenterCrop(20, 16)(image))
    x = layers.SeparableConv2D(6, 3, strides=2, padding="same", depth_multiplier=2, activation="elu")(skip)
    x = layers.Conv2D(4, 3, groups=2, padding="same", activation="hard_sigmoid")(x)
    gate = layers.Dense(4, activation="swish")(layers.GlobalMaxPooling2D()(x))
    x = layers.Multiply()([layers.GroupNormalization(2)(x), gate])
    ups = [
        layers.Conv2DTranspose(2, 3, strides=2, padding="same")(x),
        layers.Conv2DTranspose(2, (1, 2), strides=2)(x),
        layers.UpSampling2D()(x),
        layers.UpSampling2D(interpolation="bilinear")(x),
    ]
    x = layers.LayerNormalization()(layers.Concatenate()([skip, *ups]))
    x = layers.Cropping2D(((1, 0), (2, 1)))(layers.ZeroPadding2D(((0, 2), (1, 3)))(x))
    x = layers.PReLU(shared_axes=[1, 2])(layers.DepthwiseConv2D(2, dilation_rate=2)(x))
    return layers.Conv2D(1, 1, activation="sigmoid")(x)


def transfer(image):
    """A partly frozen base that is called twice, behind augmentation, with a shared layer."""
    start = keras.Input((12, 10, 3))
    shared = layers.Conv2D(3, 3, padding="same", name="shared")
    x = layers.BatchNormalization(name="frozen", trainable=False)(shared(start))
    x = layers.BatchNormalization(name="learning")(shared(layers.ReLU(2, 0.1, 0.2)(x)))
    base = keras.Model(
        start, keras.Sequential([layers.Conv2D(4, 2, name="deep")], name="top")(x), name="base"
    )
    augment = [layers.RandomFlip(), layers.RandomRotation(0.2), layers.Rescaling(1 / 127.5, -1)]
    x = keras.Sequential(augment, name="augment")(image)
    views = [layers.Resizing(12, 10, crop_to_aspect_ratio=True)(x), layers.Resizing(12, 10, "nearest")(x)]
    x = layers.Subtract()([base(view, training=False) for view in views])
    x = layers.Permute((2, 1, 3))(layers.Normalization()(x))
    x = layers.Flatten()(layers.Reshape((3, -1, 4))(x))
    return layers.Dense(3, activation="softmax")(layers.UnitNormalization()(x))


def operations(image):
    x = 2 - keras.applications.resnet50.preprocess_input(image) / 127.5
    if MAJOR == 3:
        ops, margins = keras.ops, [[0, 0], [1, 1], [2, 0], [0, 0]]
        x = ops.pad(ops.concatenate([x, ops.mean(x, -1, keepdims=True)], -1), margins, "reflect")
        x = ops.clip(ops.split(x, 2, axis=-1)[1], 1.5, 2.5)
        x = ops.image.resize(ops.transpose(ops.reshape(x, (-1, 23, 10, 4)), (0, 2, 1, 3)), (7, 9))
    else:
        x = tf.pad(
            tf.concat([x, tf.reduce_mean(x, -1, True)], -1), [[0, 0], [1, 1], [2, 0], [0, 0]], "REFLECT"
        )
        x = tf.clip_by_value(tf.split(x, 2, axis=-1)[1], 1.5, 2.5)
        x = tf.image.resize(tf.transpose(tf.reshape(x, (-1, 23, 10, 4)), (0, 2, 1, 3)), (7, 9))
    x = layers.Conv2D(2, 2, 4, padding="same", activation=layers.LeakyReLU(0.1))(x[:, 1:, ::-1] * 0.5)
    pools = [pool(2, 3, "same")(image[:, :4, :8]) for pool in (layers.MaxPooling2D, layers.AveragePooling2D)]
    x += (pools[0] - pools[1])[..., :2] / 50
    return layers.Activation(tf.nn.relu6 if MAJOR == 2 else "relu6")(x * x + x)


def application(name):
    """With BatchNorm statistics near those of the image, so that no layer's values die out or blow up."""
    model = getattr(keras.applications, name)(weights=None, input_shape=(96, 96, 3))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
        for weight in norm.trainable_weights:
            weight.assign(weight + rng.uniform(-0.2, 0.2, weight.shape).astype("f4"))
    pixels = np.float32(Image.open(HERE.parents[3] / "sample_images/chelsea.png").resize((160, 128)))
    pixels /= 1 if name.startswith(("EfficientNet", "MobileNetV3", "ConvNeXt", "RegNet", "ResNetRS")) else 255
    crops = np.stack([pixels[top : top + 96, left : left + 96] for top in (0, 32) for left in (0, 32, 64)])
    model(crops, training=True)
    for norm in norms:
        norm.moving_variance.assign(norm.moving_variance * 1.2 + 0.01)
    return model, crops[0]


def save(model, x, stem, extensions):
    for extension in extensions:
        model.save(f"{stem}_v{MAJOR}.{extension}")
    called = [layer for layer in model.layers[1:] if not isinstance(layer, keras.Model)]
    tensors = {layer.name: layer.output for layer in called if not isinstance(layer.output, list | tuple)}
    values = keras.Model(model.input, tensors | {"result": model.output})(np.float32([x]), training=False)
    np.savez_compressed(f"{stem}_v{MAJOR}.npz", image=np.float32(x), **values)


for name in sys.argv[3:]:
    save(*application(name), Path(sys.argv[2], name), ["keras", "h5"])
if len(sys.argv) == 2:
    pixels = np.asarray(Image.open(HERE.parent / "input.png"))
    for build, x in [(unet, pixels / 255), (transfer, pixels), (operations, pixels)]:
        image = keras.Input(x.shape)
        model = keras.Model(image, build(image))
        for weight in model.weights:
            if len(weight.shape):
                weight.assign(rng.uniform(0.1 if len(weight.shape) == 1 else -0.5, 0.5, weight.shape))
        for layer in model.layers:
            if isinstance(layer, layers.Normalization):
                layer.finalize_state()  # it works from a copy of its weights
        # Keras 2 cannot put a slice in a .keras file.
        save(
            model, x, HERE / build.__name__, ["h5", "keras"][: 1 if (build, MAJOR) == (operations, 2) else 2]
        )
