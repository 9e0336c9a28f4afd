"""Match the labels of masks to the outputs of a model, for `evaluate`."""

from collections.abc import Collection, Sequence

from convtool.arithmetic.scores import require_label_for_each_class
from convtool.errors import ConvtoolError, listing
from convtool.network.mask_labels import has_colours, label_names, labels_named
from convtool.network.model import Model
from convtool.training.mask_classes import UNMARKED_BY_OPTION, WHITES, void_among
from convtool.training.masks import MaskOptions

FOREGROUNDS = (1, *WHITES)  # A binary mask has 0 and one of these.


class LabelMatcher:
    """It knows how a model's masks are to be read, and which output each of their labels stands for."""

    def __init__(self, model: Model, unmarked_option: str | None) -> None:
        self._model = model
        self._unmarked_option = unmarked_option
        as_trained = model.masks
        # Names such as `3` and `#ff0000`, whether the model's own or from `--labels`, are labels.
        self._known_labels = labels_named(model.labels)
        if self._known_labels is None and as_trained is not None:
            self._known_labels = as_trained.labels
        known_labels = self._known_labels or ()

        if unmarked_option is not None:
            unmarked = set(UNMARKED_BY_OPTION[unmarked_option])
            clear_is_unmarked = unmarked_option != "none"
        elif as_trained is not None:
            unmarked = set(as_trained.unmarked) - set(known_labels)
            clear_is_unmarked = as_trained.clear_is_unmarked
        else:
            unmarked = {0} if known_labels and 0 not in known_labels else set()
            clear_is_unmarked = True
        self.unmarked = unmarked
        """The labels that mark nothing."""

        is_format_1 = as_trained is not None and as_trained.is_format_1
        palette_as_colours = has_colours(known_labels) or is_format_1
        self.mask_options = MaskOptions(clear_is_unmarked, palette_as_colours, known_labels)

    def class_names(self, class_count: int) -> list[str]:
        """Return the model's names for its classes, or else their labels as text."""
        if len(self._model.labels) == class_count:
            return list(self._model.labels)
        return label_names(self._output_labels(class_count))

    def check_one_mask(self, mask_labels: Collection[int], class_count: int) -> None:
        """Refuse one mask's labels at once, unless their meaning depends on what the other masks hold."""
        self._require_known(set(mask_labels) - set(FOREGROUNDS), class_count)

    def outputs_for(self, mask_labels: Collection[int], class_count: int) -> dict[int, int]:
        """Return the output for each label that is a class, given the labels of all the masks."""
        output_labels = list(self._output_labels(class_count))
        marked = set(mask_labels) - self.unmarked
        unknown = marked - set(output_labels)

        binary_pairs = [{0, foreground} for foreground in FOREGROUNDS]
        is_binary_model = set(output_labels) in binary_pairs
        are_binary_masks = any(marked <= pair for pair in binary_pairs)
        if unknown and is_binary_model and are_binary_masks:
            # A binary mask means the same whether its foreground is 1 or white.
            background = output_labels.index(0)
            foreground = output_labels.index(max(output_labels))
            return {label: background if label == 0 else foreground for label in marked}

        # White is void beside labels that count up. Beside only 0, that would hide a binary mask's objects.
        has_class_besides_0 = bool(marked - unknown - {0})
        if self._unmarked_option is None and has_class_besides_0:
            void = void_among([*output_labels, max(marked)])
            if void is not None and void in unknown:
                marked.remove(void)
        self._require_known(marked, class_count)
        return {label: output_labels.index(label) for label in marked}

    def _output_labels(self, class_count: int) -> Sequence[int]:
        """Return the label of each output. Without any names, label k is output k."""
        if self._known_labels is None:
            return range(class_count)
        require_label_for_each_class(self._known_labels, class_count)
        return self._known_labels

    def _require_known(self, mask_labels: set[int], class_count: int) -> None:
        output_labels = self._output_labels(class_count)
        unknown = sorted(mask_labels - self.unmarked - set(output_labels))
        if not unknown:
            return
        advice = "give --labels a file with each output's label"
        if unknown[0] in (0, 255):
            advice += f", or pass --unmarked {unknown[0]} if it marks nothing"
        raise ConvtoolError(
            f"the model has no class {listing(label_names(unknown))}, "
            f"only {listing(label_names(output_labels))}; {advice}"
        )
