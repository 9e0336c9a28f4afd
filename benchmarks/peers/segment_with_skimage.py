"""scikit-image's trainable segmentation, with the settings of its gallery, on all cores.

train IMAGE MASK MODEL, or predict IMAGE MODEL OUT.npy
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import feature, future, util

action, image, source, target = sys.argv[1:]
pixels = util.img_as_float32(np.asarray(Image.open(image)))
features = feature.multiscale_basic_features(pixels, edges=False, sigma_min=1, sigma_max=16)
if action == "train":
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(50, n_jobs=-1, max_depth=10, max_samples=0.05, random_state=0)
    forest = future.fit_segmenter(np.asarray(Image.open(source)), features, forest)
    Path(target).write_bytes(pickle.dumps(forest))
else:
    np.save(target, future.predict_segmenter(features, pickle.loads(Path(source).read_bytes())))
