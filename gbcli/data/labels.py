"""From labels as a file has them to the numbers that an objective takes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gbcli.config.parameters import Config
from gbcli.data.cells import Column, Words, as_words
from gbcli.data.columns import listing
from gbcli.data.limits import MAX_CLASSES
from gbcli.data.notation import POINT, Key, Notation, clean, quote, spell, to_float32
from gbcli.data.numeric import NotANumber, misfits
from gbcli.data.schema import Schema
from gbcli.data.targets import LabelKind, LabelRule
from gbcli.data.vocabulary import UNKNOWN, Codes, case_twins, distinct_values, look_up, merge_words
from gbcli.runtime.errors import DataError
from gbcli.runtime.notices import notice

Locate = Callable[[int | np.integer], str]


class Labels(NamedTuple):
    values: np.ndarray  # float32
    kind: LabelKind
    classes: tuple[str, ...] = ()


class LabelColumn:
    """The labels of a data set, none missing: `numbers` unless some label is a word."""

    def __init__(self, parts: Sequence[Column], notation: Notation, locate: Locate) -> None:
        self._parts, self._notation, self._locate = parts, notation, locate
        self.numbers: np.ndarray | None = None
        read = [(part, *part.read(notation)) if isinstance(part, Words) else (part, part, None) for part in parts]
        if not any(is_word is not None and is_word.any() for _, _, is_word in read):
            self.numbers = np.concatenate(
                [to_float32(values)[part.codes] if isinstance(part, Words) else values for part, values, _ in read]
            )
            self._refuse(np.isinf(self.numbers), "is infinite or beyond float32")

    def _words(self) -> tuple[Words, np.ndarray]:
        return merge_words(map(as_words, self._parts))

    def _refuse(self, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            row = within = int(bad.argmax())
            for part in self._parts:
                size = part.codes.size if isinstance(part, Words) else part.size
                if within < size:
                    text = part.text(within) if isinstance(part, Words) else spell(part[within])
                    raise DataError(f"the label {quote(text)} {problem}", self._locate(row))
                within -= size

    def _not_a_number(self, words: Words, is_word: np.ndarray) -> DataError:
        row = is_word[words.codes].argmax()
        return NotANumber(words.text(row), "the label", self._locate(row), self._notation)

    def as_numbers(self, rule: LabelRule) -> Labels:
        if self.numbers is None:
            words, _ = self._words()
            raise self._not_a_number(words, words.read(self._notation)[1])
        if rule.accepts is not None:
            self._refuse(~rule.accepts(self.numbers), f"is invalid: {rule.requirement}")
        return Labels(self.numbers, rule.kind)

    def _as_probabilities(self, classes: tuple[str, ...] = ("0", "1")) -> Labels:
        numbers = self.as_numbers(LabelRule()).values
        self._refuse(
            (numbers < 0) | (numbers > 1), "is invalid: a binary objective takes two values, or numbers from 0 to 1"
        )
        return Labels(numbers, "binary", classes)

    def for_training(self, rule: LabelRule | None, config: Config, is_categorical: bool) -> Labels:
        kind = rule and rule.kind
        if rule is not None and kind not in ("binary", "classes"):
            return self.as_numbers(rule)
        if (numbers := self.numbers) is not None and kind != "classes" and not (is_categorical and kind is None):
            low, high = numbers.min(), numbers.max()
            is_two_valued = low < high and bool(((numbers == low) | (numbers == high)).all())
            if kind is None and not is_two_valued and config.num_class < 2:
                return self.as_numbers(LabelRule())
            is_spelled = is_two_valued and ((low, high) == (0, 1) or config.positive_label is not None)
            is_single = low == high and low in (0, 1)
            if kind == "binary" and low >= 0 and high <= 1 and not is_spelled and not is_single:
                return self._as_probabilities()
            if kind == "binary" and not is_two_valued and np.count_nonzero(numbers % 1) > 2:
                return self._as_probabilities()  # to refuse the first that is out of range
        return self._as_classes(kind, config, is_categorical)

    def _as_classes(self, kind: LabelKind | None, config: Config, is_categorical: bool) -> Labels:
        words, counts = self._words()
        is_word = (
            None if self.numbers is not None or is_categorical else misfits(words.spellings, counts, self._notation)
        )
        if is_word is not None:
            raise self._not_a_number(words, is_word)
        values = distinct_values(words.spellings, self._notation.key)
        if not is_categorical and (twins := case_twins(values.values())):
            rarer = min(twins, key=lambda twin: counts[[clean(text) == twin for text in words.spellings]].sum())
            self._refuse(
                np.array([clean(text) == rarer for text in words.spellings])[words.codes],
                f"differs only in case from {quote(twins[twins[0] == rarer])}. "
                "If they are two classes, list the label in `categorical`.",
            )
        if len(values) > MAX_CLASSES:
            raise DataError(
                f"the label has {len(values):,} values, and the limit is {MAX_CLASSES:,} classes", self._locate(0)
            )
        if kind == "binary" or (kind is None and len(values) == 2 and config.num_class <= 2):
            kind, classes = "binary", self._binary_classes(values, words, config)
        else:
            if self.numbers is not None and not is_categorical:
                self._refuse(
                    self.numbers % 1 != 0, "is not a whole number. If it is a class, list the label in `categorical`."
                )
            kind, classes = "classes", self._counted_classes(values, config)
            if self.numbers is None:  # a misspelt label would be a class of its own
                notice(f"the {len(classes)} classes are {listing(classes, 10)}")
        return Labels(self._codes(words, classes, self._notation), kind, classes)

    def _codes(self, words: Words, classes: Sequence[str], spelled_in: Notation) -> np.ndarray:
        return look_up(words.spellings, Codes(classes, spelled_in.key), self._notation.key)[words.codes]

    def _binary_classes(self, values: dict[Key, str], words: Words, config: Config) -> tuple[str, ...]:
        if values.keys() < {0, 1}:
            values = {0: "0", 1: "1"} | values
        classes = tuple(values.values())
        if len(classes) == 1:
            raise DataError(
                f"every label is {quote(classes[0])}, and a binary objective needs two values", self._locate(0)
            )
        if len(classes) > 2:
            codes = self._codes(words, classes, self._notation).astype(np.int64)
            rest = np.argsort(-np.bincount(codes), kind="stable")[2:]
            self._refuse(
                np.isin(codes, rest), f"is a third value, and a binary objective takes two: found {listing(classes, 6)}"
            )
        if config.positive_label is not None:
            positive = POINT.key(config.positive_label)
            if positive not in values:
                raise config.error(
                    "positive_label", f"positive_label must be {quote(classes[0])} or {quote(classes[1])}"
                )
            classes = classes if values[positive] == classes[1] else classes[::-1]
        if list(map(self._notation.key, classes)) != [0, 1]:
            notice(f"the positive class is {quote(classes[1])}, and the negative {quote(classes[0])}")
        return classes

    def _counted_classes(self, values: dict[Key, str], config: Config) -> tuple[str, ...]:
        count = config.num_class
        if count > MAX_CLASSES:
            raise config.error("num_class", f"num_class is above the limit of {MAX_CLASSES:,}")
        if count > len(values) and values.keys() <= set(range(count)):
            return tuple(values.get(code, str(code)) for code in range(count))
        classes = tuple(values.values())
        if count and count != len(classes):
            if self.numbers is not None and values.keys() >= set(range(count)):
                self._refuse((self.numbers < 0) | (self.numbers >= count), f"is invalid: num_class is {count}")
            raise config.error(
                "num_class", f"num_class is {count}, but the labels have {len(classes)} values: {listing(classes, 10)}"
            )
        if len(classes) == 1:
            raise DataError(
                f"every label is {quote(classes[0])}, and classification needs two classes or more", self._locate(0)
            )
        return classes

    def as_trained(self, schema: Schema, rule: LabelRule | None) -> Labels:
        """With the codes that the schema gives its classes."""
        kind, classes, spelled_in = schema.label_kind, schema.classes, Notation(schema.decimal)
        if not classes:
            return self._as_probabilities(()) if kind == "binary" else self.as_numbers(rule or LabelRule(kind))
        if kind == "binary" and self.numbers is not None and list(map(spelled_in.key, classes)) == [0, 1]:
            return self._as_probabilities(classes)
        codes = self._codes(self._words()[0], classes, spelled_in)
        self._refuse(codes == UNKNOWN, f"is not one of the model's classes: {listing(classes, 10)}")
        return Labels(codes, kind, classes)
