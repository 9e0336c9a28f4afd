"""conv2d in the channels-last layout, which is the decoder's own."""

import torch
from grids import KIND, THREADS, bank, grid_of, run
from torch.nn import functional

torch.set_num_threads(THREADS)
weights, bias = map(torch.from_numpy, bank())
BGR_LUMA = torch.tensor([0.114, 0.587, 0.299])


@torch.inference_mode()
def picture_of(image):
    x = torch.from_numpy(image)[None].permute(0, 3, 1, 2)
    if KIND == "pool":
        return functional.max_pool2d(x.float(), 2).byte()[0].permute(1, 2, 0).contiguous().numpy()
    if KIND == "colour":
        blurred = functional.conv2d(x.float(), weights.expand(3, -1, -1, -1), groups=3)
        return blurred.round_().byte()[0].permute(1, 2, 0).contiguous().numpy()
    x = x.float() if weights.shape[1] == 3 else (torch.from_numpy(image).float() @ BGR_LUMA)[None, None]
    maps = functional.conv2d(x, weights.flip(1) / 255, bias)[0]
    maps = (maps.sigmoid_() if KIND == "sigmoid" else maps).contiguous().numpy()
    return grid_of(*maps.shape, maps.__getitem__)


run(picture_of)
