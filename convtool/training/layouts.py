"""Recognise folders that look like classes and are not: the splits of a dataset, and masks beside photos."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from convtool.batch.inputs import Input
from convtool.errors import ConvtoolError, listing

SPLIT_WORD = re.compile(r"(?<![a-z])(train|test|val(?:id|idation)?|dev|eval)(?:ing)?(?:sets?|data)?(?![a-z])")
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
MASK_WORDS = r"masks?|labels?|seg|segmentations?|annotations?|gt|ground[_ -]?truths?"
MASK_FOLDER = re.compile(rf"(?:.*[_ -])?(?:{MASK_WORDS})|segmentationclass", re.IGNORECASE)
MASK_AFFIX = re.compile(rf"[_. -](?:{MASK_WORDS})(?:[_-]?\d+)?$|^(?:{MASK_WORDS})[_-]", re.IGNORECASE)
MAX_MASK_LEVELS = 8
SAMPLED_ROWS = 64

LooksLikeMask = Callable[[Input], bool]


def refuse_splits(path: str, names: Sequence[str]) -> None:
    """Refuse subfolders such as `seg_train` and `seg_test`. A class `train` beside `plane` is fine."""
    splits = {}
    remainders = {}  # These are the names without their word for a split, such as `seg_`.
    for name in names:
        words = CAMEL_CASE_BOUNDARY.sub("_", name).lower()  # The capital of `segTrain` starts a word.
        if match := SPLIT_WORD.search(words):
            splits[name] = match[1]
            remainders[name] = SPLIT_WORD.sub("", words)

    training_names = [name for name, split in splits.items() if split == "train"]
    other_remainders = {remainders[name] for name, split in splits.items() if split != "train"}
    has_only_splits = bool(other_remainders) and len(splits) == len(names)
    for name in training_names:
        if has_only_splits or remainders[name] in other_remainders:
            raise ConvtoolError(
                f"{path} holds {listing(list(splits))}, which are splits of the data and not classes; "
                f"name one of them, such as {os.path.join(path, name)}"
            )


def refuse_folder_of_masks(
    path: str, folders: Mapping[str, Sequence[Input]], looks_like_mask: LooksLikeMask
) -> None:
    """Refuse a subfolder such as `masks` whose files are the masks of another subfolder's images."""
    for mask_folder in filter(MASK_FOLDER.fullmatch, folders):
        mask = folders[mask_folder][0]
        photo_stem = MASK_AFFIX.sub("", mask.stem)
        for photo_folder, sources in folders.items():
            photo = next((source for source in sources if source.stem == photo_stem), None)
            if photo is not None and looks_like_mask(mask) and not looks_like_mask(photo):
                photos = os.path.join(path, photo_folder)
                masks = os.path.join(path, mask_folder)
                raise ConvtoolError(
                    f"{masks} holds masks, and is not a class; for regions, give {photos} --masks {masks}"
                )


def masks_among(sources: Sequence[Input], looks_like_mask: LooksLikeMask) -> list[Input]:
    """Find the files of one class that are masks of its other files.

    A mask has its photo's name. It either says that it is a mask, as `7_mask.png` and `masks/7.png` do, or
    lies beside the photo in another format and has the look of one.
    """
    named_as_masks: list[tuple[Input, str]] = []
    others_by_name: dict[tuple[str, str], list[Input]] = defaultdict(list)
    for source in sources:
        stem = source.stem
        photo_stem = MASK_AFFIX.sub("", stem)
        if photo_stem != stem or MASK_FOLDER.fullmatch(os.path.basename(source.subfolder)):
            named_as_masks.append((source, photo_stem))
        else:
            others_by_name[source.subfolder, stem].append(source)

    photo_stems = {stem for _, stem in others_by_name}
    masks = [source for source, photo_stem in named_as_masks if photo_stem in photo_stems]
    for namesakes in others_by_name.values():
        if len(namesakes) > 1:
            lookalikes = [source for source in namesakes if looks_like_mask(source)]
            if len(lookalikes) < len(namesakes):  # One of them has to be the photo.
                masks += lookalikes
    return masks


def has_few_levels(samples: np.ndarray) -> bool:
    """Tell whether a (N, C, H, W) picture is flat like a mask. A spread of its rows is enough to judge by."""
    row_step = 1 + samples.shape[2] // SAMPLED_ROWS
    return all(len(np.unique(plane)) <= MAX_MASK_LEVELS for plane in samples[0, :, ::row_step])
