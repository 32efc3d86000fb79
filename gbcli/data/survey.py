"""Deciding from all their rows which columns of a training table are numbers, categories or ids."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gbcli.data.blocks import DenseBlock
from gbcli.data.cells import Cells, Lines, Words, as_words, read_spellings
from gbcli.data.columns import listing
from gbcli.data.dataset import BlockList
from gbcli.data.encoder import FeatureColumns
from gbcli.data.ids import count_distinct, fingerprints, is_id_name, is_integer_id, is_text_id
from gbcli.data.limits import MAX_CATEGORIES
from gbcli.data.notation import Notation, quote
from gbcli.data.numeric import NEARLY_ALL, NotANumber, misfits, numbers_if_all
from gbcli.data.schema import Layout, Schema
from gbcli.data.vocabulary import Codes, Vocabulary, case_twins, distinct_values, look_up
from gbcli.runtime import ranks
from gbcli.runtime.errors import DataError
from gbcli.runtime.notices import notice

_LARGE_VOCABULARY = 50_000
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class ReadAgain(Exception):
    """Some columns turned out to be categories after rows of them were read without their spelling."""

    def __init__(self, features: Collection[int]) -> None:
        self.features = features


class Findings(NamedTuple):
    """Of one run of rows."""

    block: DenseBlock  # a feature that is in `words` holds codes into those words
    words: dict[int, Words]
    numbers: np.ndarray  # for each feature, how many rows were read as numbers
    possible_ids: dict[int, np.ndarray]  # in full precision


@dataclass
class _Text:
    """A column with words. Once it is large and looks like an id, only fingerprints of its values are kept."""

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    by_block: dict[int, np.ndarray] = field(default_factory=dict)  # from a block's codes to the vocabulary's
    fingerprints: list[np.ndarray] = field(default_factory=list)
    present: int = 0


class Survey:
    """`examine` looks at runs of rows on any thread, `add` merges what it found, and `finish` decides.

    `schema` has a feature for each column that may become one. Its categories, even if none, make a column categorical.
    With `is_fixed` it is a trained model's, and only gains categories.
    """

    def __init__(self, schema: Schema, where: str, is_fixed: bool, spelled: Collection[int]) -> None:
        self.schema, self._where, self._is_fixed = schema, where, is_fixed
        self.spelled = {*spelled, *schema.categories}  # the features to read as words
        self.notation = Notation(None)
        self.empty_tail = 0  # as the first table has it
        self._blocks, self._lines = BlockList(), list[Lines]()
        self._texts = {feature: _Text() for feature in sorted(self.spelled)}
        self._last_words: list[str] = []
        self._numbers = np.zeros(schema.feature_count, np.int64)
        header = () if is_fixed or not schema.layout else schema.layout.header or ()
        names = [header[column] for column in schema.layout.features] if header and schema.layout else []
        self._possible_ids: dict[int, list[np.ndarray]] = {
            feature: [] for feature, name in enumerate(names) if is_id_name(name)
        }

    def examine(self, cells: Cells, features: FeatureColumns) -> Findings:
        values, found = features.numbers(cells), {}
        exact = {feature: features.column(cells, feature) for feature in self._possible_ids}
        for feature in self.spelled.union(features.with_words(cells)):
            words = as_words(features.column(cells, feature))
            numbers = None if feature in self.spelled else numbers_if_all(words, features.notation)
            if numbers is None:
                found[feature], values[feature] = words, np.nan
            else:
                values[feature] = features.narrow(numbers, feature, cells)
                exact[feature] = numbers
        counts = cells.rows - np.count_nonzero(np.isnan(values), axis=1)
        for feature, words in found.items():
            values[feature] = words.codes
        ids = {f: np.array(exact[f]) for f in self._possible_ids if f not in found}
        return Findings(DenseBlock(values), found, counts, ids)

    def add(self, findings: Findings, lines: Lines, notation: Notation) -> None:
        self.notation = notation if notation.decimal or not self._lines else self.notation
        self._numbers += findings.numbers
        self._blocks.append(findings.block)
        self._lines.append(lines)
        self._last_words = [words.text(-1) for words in findings.words.values()]
        for feature, numbers in findings.possible_ids.items():
            self._possible_ids[feature].append(numbers)
        for feature, words in findings.words.items():
            self._add_words(feature, self._texts.setdefault(feature, _Text()), words)

    def _add_words(self, feature: int, text: _Text, words: Words) -> None:
        counts = words.counts()
        is_absent = np.fromiter(map(self.notation.missing_words.__contains__, map(str.strip, words.spellings)), bool)
        text.present += words.codes.size - int(counts @ is_absent)
        if text.fingerprints:
            text.fingerprints.append(fingerprints(words.spellings))
            return
        text.by_block[len(self._lines) - 1] = text.vocabulary.add(words.spellings, counts)
        size = len(text.vocabulary)
        if size > max(_LARGE_VOCABULARY, NEARLY_ALL * text.present) and feature not in self.spelled:
            spellings = text.vocabulary.spellings
            if misfits(spellings[:1000], text.vocabulary.counts[:1000], self.notation) is None:
                self._texts[feature] = _Text(fingerprints=[fingerprints(spellings)], present=text.present)
                return
        if size > MAX_CATEGORIES:
            self._refuse_typos(feature, text)
            raise self._too_many(feature)

    def _describe(self, feature: int) -> str:
        layout = self.schema.layout
        return layout.describe(layout.features[feature]) if layout else f"column '{self.schema.feature_name(feature)}'"

    def _too_many(self, feature: int) -> DataError:
        message = f"has more than the limit of {MAX_CATEGORIES:,} categories; leave it out with `ignore`"
        return DataError(f"{self._describe(feature)} {message}", self._where)

    def _refuse_typos(self, feature: int, text: _Text) -> None:
        if feature in self.schema.categories or text.fingerprints:
            return
        spellings = text.vocabulary.spellings
        if self._is_fixed and feature not in self.schema.empty_features:
            is_word = read_spellings(spellings, self.notation)[1]
        elif (found := misfits(spellings, text.vocabulary.counts, self.notation, int(self._numbers[feature]))) is None:
            return
        else:
            is_word = found
        for position, block in enumerate(self._blocks):
            if position in text.by_block:
                codes = text.by_block[position][block.values[feature].astype(np.int64)]
                if is_word[codes].any():
                    row = is_word[codes].argmax()
                    where = self._lines[position].at(row)
                    raise NotANumber(
                        spellings[codes[row]], self._describe(feature), where, self.notation, not self._is_fixed
                    )

    def _refuse_totals(self) -> None:
        """A last row that is called a total, and in some column is the sum of the others."""
        last_words, where = [end for end in ranks.gather(self._lines and self._last_row()) if end][-1]
        if not any(_TOTAL.fullmatch(word.strip()) for word in last_words):
            return
        sums = last = np.zeros(self.schema.feature_count)
        for block in self._blocks:
            sums, last = sums + np.nansum(block.values, axis=1, dtype=np.float64), block.values[:, -1]
        by_rank = [part for part in ranks.gather(self._lines and (sums, last)) if part]
        sums, last = np.sum([part[0] for part in by_rank], axis=0), by_rank[-1][1]
        if np.delete(np.isclose(sums, 2 * last, rtol=1e-4) & (last != 0), list(self._texts)).any():
            raise DataError("this row holds totals, not a case to learn from; remove it", where)

    def _last_row(self) -> tuple[list[str], str]:
        return self._last_words, self._lines[-1].at(-1)

    def _merge_ranks(self) -> None:
        """Take in what the other ranks found, as if their rows had been added here too."""
        ranks.add_up(self._numbers)
        notations = [notation for notation in ranks.gather(self._lines and self.notation) if notation]
        self.notation = next((notation for notation in reversed(notations) if notation.decimal), notations[0])
        by_rank = ranks.gather({feature: replace(text, by_block={}) for feature, text in self._texts.items()})
        own, self._texts = self._texts, {}
        for feature in sorted(set().union(*by_rank)):
            parts = {rank: texts[feature] for rank, texts in enumerate(by_rank) if feature in texts}
            merged = self._texts[feature] = _Text(present=sum(text.present for text in parts.values()))
            has_fingerprints = any(text.fingerprints for text in parts.values())
            for rank, text in parts.items():
                if has_fingerprints:
                    merged.fingerprints += [*text.fingerprints, fingerprints(text.vocabulary.spellings)]
                    continue
                numbers = merged.vocabulary.add(text.vocabulary.spellings, text.vocabulary.counts)
                if rank == ranks.number():
                    merged.by_block = {block: numbers[codes] for block, codes in own[feature].by_block.items()}

    def _is_text_id(self, feature: int, text: _Text) -> bool:
        if self._is_fixed or feature in self.schema.categories or self._numbers[feature]:
            return False
        distinct = count_distinct(text.fingerprints) if text.fingerprints else len(text.vocabulary)
        return is_text_id(distinct, text.present)

    def finish(self) -> tuple[Schema, BlockList]:
        if ranks.count() > 1:
            self._merge_ranks()
        self._refuse_totals()
        if unspelled := [feature for feature in self._possible_ids.keys() & self._texts if self._numbers[feature]]:
            raise ReadAgain(unspelled)
        ids = {feature for feature, text in self._texts.items() if self._is_text_id(feature, text)}
        for feature, text in sorted(self._texts.items()):
            if feature not in ids or feature not in self._possible_ids:
                self._refuse_typos(feature, text)
        ranks.check()  # only the rank that has a typo raises
        texts = {feature: text for feature, text in sorted(self._texts.items()) if feature not in ids}
        if unspelled := [feature for feature, text in texts.items() if text.fingerprints or self._numbers[feature]]:
            raise ReadAgain(unspelled)
        numeric = {feature: parts for feature, parts in self._possible_ids.items() if feature not in self._texts}
        ids.update(feature for feature, parts in numeric.items() if ranks.decide(is_integer_id, parts))
        categories = {feature: self._categories(feature, text) for feature, text in texts.items()}
        empty = {*np.flatnonzero(self._numbers == 0).tolist()} - {f for f, values in categories.items() if values} - ids
        if self._is_fixed:
            empty &= set(self.schema.empty_features)
        schema = replace(
            self.schema,
            categories={f: values for f, values in categories.items() if values},
            empty_features=tuple(sorted(empty)),
        )
        if not self._is_fixed:
            schema = replace(schema, decimal=self.notation.mark)
            self._announce(ids, [feature for feature in schema.categories if feature not in self.schema.categories])
        key_of, spelled_in = self.notation.feature_key, Notation(schema.decimal).key
        codes = {
            f: look_up(text.vocabulary.spellings, Codes(categories[f], spelled_in), key_of) for f, text in texts.items()
        }
        kept = self._kept(schema, ids)
        unchanged = not codes and len(kept) == schema.feature_count
        blocks = self._blocks if unchanged else BlockList(self._recoded(codes, kept))
        return (schema if self._is_fixed else _select(schema, kept)), blocks

    def _categories(self, feature: int, text: _Text) -> tuple[str, ...]:
        old = self.schema.categories.get(feature, ())
        known = set(map(Notation(self.schema.decimal).key, old))
        found = distinct_values(text.vocabulary.spellings, self.notation.feature_key)
        values = (*old, *(spelling for key, spelling in found.items() if key not in known))
        if len(values) > MAX_CATEGORIES:
            raise self._too_many(feature)
        if twins := case_twins(values):
            notice(f"{self._describe(feature)} has both {quote(twins[0])} and {quote(twins[1])}, as two categories")
        return values

    def _announce(self, ids: Collection[int], categorical: Collection[int]) -> None:
        if ids:
            names = listing([self._describe(feature) for feature in sorted(ids)])
            notice(f"left out as an id, with a different value in nearly every row: {names}")
        if (layout := self.schema.layout) and layout.header and layout.features[:1] == (0,):
            is_unnamed = layout.header[0] in ("", "Unnamed: 0")
            if is_unnamed and 0 not in ids and (self._numbers[0] or 0 in categorical):
                notice("column 0 has no name and is used as a feature; if it numbers the rows, set ignore=0")
        if categorical:
            notice(f"text columns are categories: {listing([self.schema.feature_name(f) for f in categorical])}")

    def _kept(self, schema: Schema, ids: Collection[int]) -> list[int]:
        """Without the ids, and the empty columns without a name that a spreadsheet leaves."""
        kept = [feature for feature in range(schema.feature_count) if feature not in ids]
        if self._is_fixed or (layout := schema.layout) is None:
            return kept
        empty = set(schema.empty_features)
        if layout.header:
            return [feature for feature in kept if feature not in empty or layout.header[layout.features[feature]]]
        tail = {feature for feature in empty if layout.features[feature] >= layout.width - self.empty_tail}
        return list(itertools.dropwhile(tail.__contains__, reversed(kept)))[::-1]

    def _recoded(self, codes: dict[int, np.ndarray], kept: list[int]) -> Iterator[DenseBlock]:
        for position, block in enumerate(self._blocks.drain()):
            values = block.values
            for feature, final in codes.items():
                if (numbers := self._texts[feature].by_block.get(position)) is not None:
                    values[feature] = final[numbers][values[feature].astype(np.int64)]
            yield DenseBlock(values if len(kept) == len(values) else values[kept])


def _select(schema: Schema, kept: list[int]) -> Schema:
    """The schema of some of the features. Empty columns at the table's end are forgotten."""
    assert schema.layout is not None
    header, width, columns, roles = schema.layout
    place = {feature: position for position, feature in enumerate(kept)}
    gone = {columns[feature] for feature in schema.empty_features if feature not in place}
    while width - 1 in gone:
        width -= 1
    return replace(
        schema,
        feature_count=len(kept),
        names=schema.names and tuple(schema.names[feature] for feature in kept),
        categories={place[feature]: values for feature, values in schema.categories.items()},
        empty_features=tuple(place[feature] for feature in schema.empty_features if feature in place),
        layout=Layout(header and header[:width], width, tuple(columns[feature] for feature in kept), roles),
    )
