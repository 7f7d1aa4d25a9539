"""Deciding each column's type and spelling, once all its values have been seen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from tallytree_core.table.read.source import Source, listed, shown
from tallytree_core.table.shard import Shard
from tallytree_core.table.table import Table
from tallytree_core.table.types import convert
from tallytree_core.table.types.faults import ambiguous, fault_of, last_to_fail, why_text
from tallytree_core.table.types.joining import (
    check_bare_codes,
    check_missing_codes,
    check_shared_labels,
    holds_codes,
    with_places,
)
from tallytree_core.table.types.survey import Reading, Survey
from tallytree_core.table.values import MOMENTS, NUMBERS, Spelling, parse
from tallytree_schemas.datasets import ColumnSpec, ReadOptions

_MOST_EXPLANATIONS = 20
_ABOUT_DAYS = re.compile("date|day|datum|fecha|birth|dob|joined|created|since|_at$|_on$", re.IGNORECASE)
_MEANINGS = {
    ".": "Numbers have a decimal point in {}. See `decimal`.",
    ",": "Numbers have a decimal comma in {}. See `decimal`.",
    "dmy": "Dates have the day first in {}. See `date_order`.",
    "mdy": "Dates have the month first in {}. See `date_order`.",
}


@dataclass
class Verdicts:
    """What the surveys of one source come to."""

    source: Source
    shards: Sequence[Shard]
    surveys: Sequence[Survey]
    options: ReadOptions
    earlier: Table | None
    """The dataset that the rows will join, whose files may settle what this one leaves open."""
    _notes: list[str] = field(default_factory=list)
    _columns_by_note: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._too_long_for_fractions = {each.spec.name for each in self.surveys if self._reopen_mark(each)}

    def _reopen_mark(self, survey: Survey) -> bool:
        """A long id rules out fractions, as they would cost it digits. That does not show 1.234 to be thousands."""
        if [each.type for each in survey.readings] != ["integer"]:
            return False
        for rival in survey.tried:
            is_rival = rival.type == "number" and rival.mark != survey.readings[0].mark
            if is_rival and not fault_of(self.shards, survey, rival, exact=False):
                survey.readings = (*survey.readings, rival)
                survey.ambiguous = last_to_fail(self.shards, survey, [Reading("integer", rival.mark)]).value
                return True
        return False

    @property
    def notes(self) -> list[str]:
        return self._notes + [note.replace("{}", listed(names), 1) for note, names in self._columns_by_note.items()]

    def decide(self, survey: Survey, name: str) -> tuple[ColumnSpec, Spelling]:
        """`name` is the column's in the source."""
        if (own := self.source.declared.get(name)) and self._gives_way(survey, own):
            survey = Survey(own.model_copy(update={"name": survey.spec.name}), (), False, survey.spelling)
        spec, spelling = self._typed(survey, name in self.source.quoted)
        joins = self.earlier and survey.known
        if joins and own:
            check_missing_codes(spec, spelling, own, self.shards)
        if joins and spec.order is not None:
            held = (parse(shard.columns[spec.name].written, spec, spelling) for shard in self.shards)
            spec, settled = with_places(spec, held, own)
            if not settled and spec.scale == "ordinal":
                self._note("Check: these rows and the earlier ones settle no one order in {}. See its `order`.", spec)
        return spec, spelling

    def _gives_way(self, survey: Survey, own: ColumnSpec) -> bool:
        """pandas makes floats of an empty column. It stays so until typed rows hold something other than numbers."""
        if not (self.earlier and survey.known) or survey.spec.type != "number" or own.type in NUMBERS:
            return False
        if survey.readings and (not survey.filled or (own.type == "text" and own.order is None)):
            return False
        column = self.earlier.columns[survey.spec.name]
        return column.spec == ColumnSpec(name=survey.spec.name, type="number") and len(column.dictionary) == 1

    def _typed(self, survey: Survey, quoted: bool) -> tuple[ColumnSpec, Spelling]:
        spec = survey.spec
        if spec.labels and spec.type == "text":
            return spec, self._codes_or_labels(survey)
        if not survey.tried or (not survey.filled and survey.readings):
            return spec, survey.spelling
        if self.source.own_numbers and not quoted and "," in _marks(survey) and self._has_fractions(spec):
            survey.readings = tuple(each for each in survey.readings if each.mark != ",")
        if not survey.readings:
            self._explain_misfit(survey)
            return spec, survey.spelling
        if quoted and not survey.known and survey.readings[0].type not in MOMENTS:
            self._note(
                "Check: numbers or booleans are stored as text, and stay text, in {}. Retype to change that.", spec
            )
            return spec, survey.spelling
        reading = self._choose(survey)
        if reading.type == "number" and spec.name in self._too_long_for_fractions:
            self._explain_misfit(survey)
            return spec, survey.spelling
        if survey.missing_words:
            self._note(f"In {{}}, missing is written {', '.join(map(shown, sorted(survey.missing_words)[:5]))}.", spec)
        if reading.type != spec.type:
            if survey.known:
                self._check_widening(survey)
            spec = spec.model_copy(update={"type": reading.type})
            if spec.type == "integer" and self._are_day_numbers(spec):
                self._note("Check: the numbers in {} may be dates. If so, format them as dates and save again.", spec)
        return spec, reading.spelling(survey.spelling.missing)

    def _codes_or_labels(self, survey: Survey) -> Spelling:
        spec, decimal = survey.spec, self.options.decimal or ("," if self.source.semicolons else ".")
        said = self.options.labelled_as or ("codes" if self.source.coded else None)
        dictionaries = [shard.columns[spec.name].written for shard in self.shards]
        codes = holds_codes(dictionaries, spec, decimal, said)
        if not codes and said != "codes":
            check_shared_labels(spec, dictionaries, appending=self.earlier is not None)
        bare = (text for written in dictionaries for text in set(written).difference(spec.labels.values()))
        marked = codes or (decimal == "," and any("," in str(text) for text in bare))
        spelling = survey.spelling.model_copy(update={"codes": codes, "decimal": decimal} if marked else {})
        check_bare_codes(spec, [(written, spelling) for written in dictionaries])
        return spelling

    def _note(self, note: str, spec: ColumnSpec) -> None:
        self._columns_by_note.setdefault(note, []).append(spec.name)

    def _explain_misfit(self, survey: Survey) -> None:
        if survey.known:
            fault = last_to_fail(self.shards, survey, survey.tried)
            raise fault.error(survey.spec, "Correct the cell, name it in `missing`, or retype the column as text.")
        if len(self._notes) < _MOST_EXPLANATIONS and (note := why_text(self.shards, survey, self.options)):
            self._notes.append(note)

    def _has_fractions(self, spec: ColumnSpec) -> bool:
        return any(shard.columns[spec.name].written.str.contains(r"^-?\d+\.\d+$").any() for shard in self.shards)

    def _are_day_numbers(self, spec: ColumnSpec) -> bool:
        """A spreadsheet's dates from 1954 to 2064 are these numbers, once their format is lost."""
        if not _ABOUT_DAYS.search(spec.name):
            return False
        return parse(self.shards[0].columns[spec.name].written, spec).drop_nulls().is_between(20_000, 60_000).all()

    def _choose(self, survey: Survey) -> Reading:
        marks = _marks(survey)
        if len(marks) > 1 and not survey.ambiguous:
            return Reading(survey.readings[0].type)
        mark = self._settle(survey, marks) if len(marks) > 1 else marks[0]
        given = self.options.decimal if mark in (".", ",") else self.options.date_order
        if mark and not given and (mark != "." or "," in (survey.ambiguous or "")):
            self._note(("Check: " if len(marks) > 1 else "") + _MEANINGS[mark], survey.spec)
        return next(each for each in survey.readings if each.mark == mark)

    def _settle(self, survey: Survey, marks: list[str | None]) -> str | None:
        """By the file's other columns, else by the dataset's earlier files, else by the custom of the format."""
        example, is_number = str(survey.ambiguous), survey.readings[0].type in NUMBERS
        if is_number and self.options.decimal:
            return self.options.decimal
        if is_number and "," not in example and not self.source.semicolons and "," not in self._shown_marks:
            return "."
        for witnesses in (self._shown_marks, self._earlier_marks(survey.spec)):
            if len(agreed := witnesses.intersection(marks)) == 1:
                return agreed.pop()
        raise ambiguous(survey.spec, example, is_number, ", or name the column in `text`")

    @cached_property
    def _shown_marks(self) -> set[str | None]:
        """The marks of the columns that can be read in only one way."""
        return {marks[0] for each in self.surveys if each.filled and len(marks := _marks(each)) == 1}

    def _earlier_marks(self, spec: ColumnSpec) -> set[str | None]:
        if self.earlier is None:
            return set()
        for part in reversed(self.earlier.parts):
            if mark := part.spelling(spec.name).mark:
                return {mark}
        others = [spelling for part in self.earlier.parts for spelling in part.spellings.values()]
        decimal = "," if spec.type == "integer" and any(each.decimal == "," for each in others) else "."
        return {decimal, *(each.date_order for each in others)}

    def _check_widening(self, survey: Survey) -> None:
        spec = survey.spec
        if spec.type == "date":
            self._note("Dates were joined by times in {}.", spec)
            return
        held = self.earlier.column(spec.name).dictionary.values if self.earlier else pl.Series(dtype=pl.Int64)
        if not convert.stay_exact(held):
            fault = last_to_fail(self.shards, survey, [each for each in survey.tried if each.type == "integer"])
            raise fault.error(spec, "Its numbers are too long to stay exact among decimals.")
        self._note("Whole numbers were joined by decimals in {}.", spec)


def _marks(survey: Survey) -> list[str | None]:
    return list(dict.fromkeys(each.mark for each in survey.readings))
