"""Grad-CAM of a timm ResNet's best class, over the photo.

python gradcam.py NAME INPUT OUTPUT
"""

import sys

import numpy as np
import timm
import torch
from PIL import Image

name, source, target = sys.argv[1:]
model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval().requires_grad_(False)
photo = Image.open(source).convert("RGB")
x = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(photo)[None]
maps = model.forward_features(x).requires_grad_()
(gradient,) = torch.autograd.grad(model.forward_head(maps).max(), maps)
heat = (gradient.mean((2, 3), keepdim=True) * maps).sum(1)[0].relu().detach().numpy()
levels = Image.fromarray(np.uint8(255 * heat / heat.max())).resize(photo.size, Image.Resampling.BILINEAR)
Image.blend(photo, levels.convert("RGB"), 0.5).save(target)
