"""Train a network in PyTorch, as fast as its CPU allows: DATA.npz NETWORK EPOCHS BATCH OUT

The data stays in one tensor of bytes, with no loader. Maps are channels-last, pools come before
their ReLUs, and Adam is fused.
"""

import math
import sys

import numpy as np
import torch
from torch import nn

path, name, epochs, batch, out = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5]
torch.manual_seed(0)
torch.set_flush_denormal(True)


def stage(*arguments, pool=True, **options):
    return [nn.Conv2d(*arguments, **options), *[nn.MaxPool2d(2)] * pool, nn.ReLU(inplace=True)]


NETWORKS = {
    "fashion": lambda: [*stage(1, 25, 3), *stage(25, 50, 3), nn.Flatten(), nn.Linear(1250, 10)],
    "colour": lambda: [
        *stage(3, 32, 3, padding=1),
        *stage(32, 64, 3, padding=1),
        *stage(64, 128, 3, padding=1),
        nn.Flatten(),
        nn.Linear(8192, 10),
    ],
    "strided": lambda: [
        *stage(3, 32, 5, 2, 2, pool=False),
        *stage(32, 64, 3, 2, 1, pool=False),
        *stage(64, 64, 3, 1, 1, pool=False),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    ],
}
net = nn.Sequential(*NETWORKS[name]()).to(memory_format=torch.channels_last)
with np.load(path) as data:
    x, x_test = (torch.from_numpy(data[key]) for key in ("x_train", "x_test"))
    y = torch.from_numpy(data["y_train"]).long()
deviation, mean = torch.std_mean(x[:2000].float())


def prepared(images):
    images = images.view(*images.shape[:3], -1).permute(0, 3, 1, 2)
    return images.float().sub_(mean).div_(deviation)


peak = 0.01 if name == "fashion" else 0.003
optimiser = torch.optim.Adam(net.parameters(), fused=True)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, peak, epochs * math.ceil(len(x) / batch))
for _ in range(epochs):
    for items in torch.randperm(len(x)).split(batch):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(prepared(x[items])), y[items]).backward()
        optimiser.step()
        schedule.step()
    with torch.inference_mode():
        guesses = torch.cat([net(prepared(images)).argmax(1) for images in x_test.split(batch)])
torch.save(net.state_dict(), f"{out}/model.pt")
np.save(f"{out}/guesses.npy", guesses.numpy())
