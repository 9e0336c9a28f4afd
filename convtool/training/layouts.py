"""Folders that look like classes and are not: the splits of a data set, and masks beside their photos."""

import os
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from convtool.batch.inputs import Input
from convtool.errors import ConvtoolError, listing

SPLIT = re.compile(r"(?<![a-z])(train|test|val(?:id|idation)?|dev|eval)(?:ing)?(?:sets?|data)?(?![a-z])")
MASK_WORDS = r"masks?|labels?|seg|segmentations?|annotations?|gt|ground[_ -]?truths?"
MASK_FOLDER = re.compile(rf"(?:.*[_ -])?(?:{MASK_WORDS})|segmentationclass", re.IGNORECASE)
MASK_AFFIX = re.compile(rf"[_. -](?:{MASK_WORDS})(?:[_-]?\d+)?$|^(?:{MASK_WORDS})[_-]", re.IGNORECASE)
MOST_LABELS = 8

LooksLikeMask = Callable[[Input], bool]


def refuse_splits(path: str, names: Sequence[str]) -> None:
    """Refuse subfolders such as `seg_train` and `seg_test`. A class `train` beside `plane` is fine."""
    # The capital of `segTrain` starts a word.
    words = {name: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in names}
    splits = {name: match for name in names if (match := SPLIT.search(words[name]))}
    for training in (name for name, match in splits.items() if match[1] == "train"):
        others = [name for name, match in splits.items() if match[1] != "train"]
        is_paired = any(SPLIT.sub("", words[name]) == SPLIT.sub("", words[training]) for name in others)
        if is_paired or (others and len(splits) == len(names)):
            raise ConvtoolError(
                f"{path} holds {listing(list(splits))}, which are splits of the data and not classes; "
                f"name one of them, such as {os.path.join(path, training)}"
            )


def refuse_folder_of_masks(
    path: str, folders: Mapping[str, Sequence[Input]], looks_like_mask: LooksLikeMask
) -> None:
    """Refuse a subfolder such as `masks` whose files are the masks of another subfolder's images."""
    for name in filter(MASK_FOLDER.fullmatch, folders):
        mask = folders[name][0]
        for other, sources in folders.items():
            photo = next((each for each in sources if each.stem == MASK_AFFIX.sub("", mask.stem)), None)
            if photo is not None and looks_like_mask(mask) and not looks_like_mask(photo):
                photos, masks = os.path.join(path, other), os.path.join(path, name)
                raise ConvtoolError(
                    f"{masks} holds masks, and is not a class; for regions, give {photos} --masks {masks}"
                )


def masks_among(sources: Sequence[Input], looks_like_mask: LooksLikeMask) -> list[Input]:
    """Find the files of one class that are masks of its other files.

    A mask has its photo's name. It either says that it is a mask, as `7_mask.png` and `masks/7.png` do, or
    lies beside the photo in another format and has the look of one.
    """
    named: list[tuple[Input, str]] = []
    namesakes: dict[tuple[str, str], list[Input]] = {}
    for source in sources:
        stem = source.stem
        photo_stem = MASK_AFFIX.sub("", stem)
        if photo_stem != stem or MASK_FOLDER.fullmatch(os.path.basename(source.subfolder)):
            named.append((source, photo_stem))
        else:
            namesakes.setdefault((source.subfolder, stem), []).append(source)
    photo_stems = {stem for _, stem in namesakes}
    masks = [source for source, stem in named if stem in photo_stems]
    for files in namesakes.values():
        if len(files) > 1 and len(flat := list(filter(looks_like_mask, files))) < len(files):
            masks += flat
    return masks


def has_few_levels(samples: np.ndarray) -> bool:
    """Tell whether a (N, C, H, W) picture is flat like a mask. A spread of its rows is enough to judge by."""
    rows = samples[0, :, :: 1 + samples.shape[2] // 64]
    return all(len(np.unique(plane)) <= MOST_LABELS for plane in rows)
