"""Write the models in this folder, and Keras's own outputs for input.png. Run once under each major Keras."""

import json
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image

HERE, MAJOR = Path(__file__).parent, keras.__version__[0]
FIRST = {"data_format": "channels_first"}
rng = np.random.RandomState(0)
image = rng.randint(0, 256, (21, 18, 3)).astype(np.uint8)
Image.fromarray(image).save(HERE / "input.png")

MODELS = {
    "scaled": (
        image,
        [
            layers.Rescaling(1 / 127.5, -1),
            layers.Conv2D(4, (4, 3), strides=2, padding="same", use_bias=False, name="conv2d_1"),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.1),
            layers.Conv2D(5, 2, dilation_rate=2, padding="same", activation="tanh", name="conv2d"),
            layers.AveragePooling2D(3, 2, padding="same"),
            layers.MaxPooling2D(2, 1, padding="same"),
            layers.Dropout(0.5),
            layers.Flatten(),
            layers.BatchNormalization(center=False),
            layers.Dense(6, activation="sigmoid"),
            layers.Dense(4),
            layers.Softmax(),
        ],
    ),
    "nested": (
        image / 255,
        [
            keras.Sequential([layers.Conv2D(3, 3), layers.BatchNormalization(scale=False), layers.ReLU(0.8)]),
            layers.Dense(5),
            layers.Activation("softmax"),
            layers.MaxPooling2D(),
            layers.GlobalAveragePooling2D(),
        ],
    ),
}
if MAJOR == "3":  # TensorFlow cannot run this layout on a CPU
    first = [layers.Conv2D(3, 3, **FIRST), layers.BatchNormalization(axis=1), layers.MaxPooling2D(4, **FIRST)]
    MODELS["first"] = (image.transpose(2, 0, 1) / 255, [*first, layers.Flatten(), layers.Dense(3)])

record = HERE / "expected.json"
expected = json.loads(record.read_text()) if record.exists() else {}
for name, (x, members) in MODELS.items():
    model = keras.Sequential([keras.Input(x.shape), *members])
    weights = model.get_weights()
    model.set_weights([rng.uniform(0.1 if w.ndim == 1 else -0.4, 0.4, w.shape) for w in weights])
    for extension in ("keras", "h5"):
        model.save(str(HERE / f"{name}_v{MAJOR}.{extension}"))
    expected[f"{name}_v{MAJOR}"] = np.array(model(np.float32([x])))[0].tolist()
record.write_text(json.dumps(expected) + "\n")
