"""The kind, the inputs and the basis, with a note on each choice that a person may want to undo."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesd.cli.failures import Misuse
from bayesd.cli.proposing.calendars import DAY, PERIODS, cycles_of, told_by_others
from bayesd.cli.proposing.columns import Column, columns_of, settle
from bayesd.cli.proposing.screening import adorned_number, giveaways, why_useless, words
from bayesd.cli.proposing.shapes import Shapes, find_shapes
from bayesd.cli.sources import Source
from bayesd.core.arrays import Matrix, Vector
from bayesd.errors import BadInput, listing, quote, suggest
from bayesd.tables.cells import fold

Json = dict[str, Any]

_TYPES = ("number", "boolean", "category", "timestamp", "text")
_REGRESSIONS = ("linear", "logistic", "softmax", "poisson")
_CONJUGATE = ("beta_binomial", "dirichlet_multinomial", "gamma_poisson", "normal_inverse_gamma")
_CODE_WORDS = {
    "hour",
    "hr",
    "weekday",
    "dow",
    "month",
    "mnth",
    "season",
    "zip",
    "code",
    "id",
    "zone",
    "type",
}
_MOST_CLASSES = 50
_MOST_CODES = 200
_NEGATIVE = re.compile(r"(no|not|non|un|neg|fail|false|bad|lost|absent)|[-nf]$")


@dataclass(frozen=True)
class Wishes:
    """As the flags gave them."""

    target: str | None = None
    kind: str | None = None
    inputs: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)


def propose(source: Source, wishes: Wishes) -> tuple[Json, list[str]]:
    if wishes.kind not in (None, *(kinds := (*_REGRESSIONS, "gp", *_CONJUGATE))):
        raise Misuse(f"--kind cannot be {quote(wishes.kind)}. {suggest(wishes.kind or '', kinds)}")
    columns = _named_once(columns_of(source))
    types = _wished_types(wishes.types, columns)
    columns = {
        name: replace(each, type=types.get(name, each.type)) for name, each in columns.items()
    }
    target = columns[_find(wishes.target, columns, "--target") if wishes.target else [*columns][-1]]
    notes = (
        []
        if wishes.target
        else [f"Predicting {target.name}, the last column. --target names another."]
    )

    chosen, ignored = (
        _find_all(wishes.inputs, columns, "--inputs"),
        _find_all(wishes.ignore, columns, "--ignore"),
    )
    if target.name in chosen:
        raise Misuse(f"{quote(target.name)} is the target, so it cannot be among --inputs.")
    offered = [columns[name] for name in chosen or columns if name not in (target.name, *ignored)]
    settle([target, *offered])
    inputs = _screened(target, offered, {*chosen, *types}, notes)

    family = _family(target, wishes.kind)
    spec = {"kind": wishes.kind or family, **_outcome(target, family, wishes.kind, notes)}
    if wishes.kind in _CONJUGATE:
        return spec | {
            "inputs": {each.name: _input(replace(each, type="category")) for each in inputs}
        }, notes

    is_log = isinstance(spec["target"], dict)
    response = None if wishes.kind == "gp" else _response(target, family, is_log=is_log)
    return spec | _terms(inputs, response, {*types}, {*chosen, *types}, notes), notes


def _terms(
    inputs: list[Column],
    response: Matrix | None,
    typed: set[str],
    wanted: set[str],
    notes: list[str],
) -> Json:
    """`inputs` and `basis`. A Gaussian process finds its own shapes, so gives no `response`."""
    codes = {each.name for each in inputs if _is_named_as_code(each)}
    cycles: dict[str, list[str]] = {}
    for time in [each for each in inputs if each.type == "timestamp"]:
        told = told_by_others(time, inputs)
        codes |= {name for part, name in told.items() if part != "trend"}
        cycles[time.name] = [cycle for cycle in cycles_of(time) if cycle not in told]
        if "trend" in told and len(told) > 1 and not cycles[time.name] and time.name not in wanted:
            notes.append(f"Leaving out {time.name}: its parts are in {_and(told.values())}.")
            inputs = [each for each in inputs if each is not time]

    codes = {each.name for each in inputs if each.name in codes - typed and each.type == "number"}
    shapes = Shapes()
    if response is not None:
        periods = {name: [PERIODS[cycle] for cycle in each] for name, each in cycles.items()}
        shapes = find_shapes(response, _with_codes(inputs, codes), periods, typed)
    if codes := codes | {*shapes.codes}:
        named = _and(each.name for each in inputs if each.name in codes)
        notes.append(f"Taking the numbers in {named} as codes, each with an effect of its own.")

    basis: list[Json] = [
        *({"type": "spline", "input": name, "knots": at} for name, at in shapes.knots.items()),
        *({"type": "interaction", "inputs": [*pair]} for pair in shapes.pairs),
    ]
    declared = {
        each.name: _input(each, cycles.get(each.name, [])) for each in _with_codes(inputs, codes)
    }
    return {"inputs": declared} | ({"basis": basis} if basis else {})


def _and(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def _named_once(columns: list[Column]) -> dict[str, Column]:
    """A column without a name is a frame's index, or lies past a delimiter that ends each line."""
    named: dict[str, Column] = {}
    for column in columns:
        if column.name and named.setdefault(column.name, column) is not column:
            raise BadInput(f"The header has {quote(column.name)} twice. Remove or rename one.")
    if not named or all(re.fullmatch(r"[-+\d.,eE]*\d[-+\d.,eE]*", name) for name in named):
        raise BadInput("The table has no header. Name the columns in a line above the rows.")
    return named


def _find(name: str, columns: dict[str, Column], flag: str) -> str:
    alike = [each for each in columns if fold(each) == fold(name)]
    if name not in columns and len(alike) != 1:
        raise Misuse(f"{flag}: the table has no column {quote(name)}. {suggest(name, [*columns])}")
    return name if name in columns else alike[0]


def _find_all(given: list[str], columns: dict[str, Column], flag: str) -> list[str]:
    names = [name for each in given for name in ([each] if each in columns else each.split(","))]
    return [*dict.fromkeys(_find(name, columns, flag) for name in names)]


def _wished_types(given: list[str], columns: dict[str, Column]) -> dict[str, str]:
    types = {}
    for name, _, type in (each.rpartition("=") for each in given):
        if not name or type not in _TYPES:
            raise Misuse(f"--type takes COLUMN=TYPE, where the type is one of {listing(_TYPES)}.")
        types[_find(name, columns, "--type")] = type
    return types


def _screened(
    target: Column, offered: list[Column], wanted: set[str], notes: list[str]
) -> list[Column]:
    reasons = {
        each.name: why
        for each in offered
        if each.name not in wanted and (why := why_useless(each, is_alone=len(offered) == 1))
    }
    notes += [f"Leaving out {name}: {why}." for name, why in reasons.items()]
    inputs = [each for each in offered if each.name not in reasons]
    for group, how in giveaways(target, inputs):
        if names := [each.name for each in group if each.name not in wanted]:
            notes.append(f"Leaving out {_and(names)}, which would give the target away: {how}.")
            reasons |= dict.fromkeys(names, how)
    if len(reasons) == len(offered):
        notes.append("No input is left, so every row will get the same prediction.")
    if reasons:
        notes.append("To keep such a column, name it in --inputs or --type.")
    return [each for each in inputs if each.name not in reasons]


def _family(target: Column, kind: str | None) -> str:
    """The regression kind that suits the target."""
    distinct = target.distinct
    if not len(distinct) or target.type in ("timestamp", "text"):
        found = f"of type {target.type}" if len(distinct) else "empty"
        raise BadInput(f"The target {quote(target.name)} is {found}. Name another with --target.")
    if kind in _REGRESSIONS:
        return kind
    if target.type == "category":
        is_varied = len(distinct) > min(_MOST_CLASSES, max(10, len(target.given) / 2))
        if kind is None and (is_varied or adorned_number(target)):
            raise BadInput(
                f"The target {quote(target.name)} is text with {len(distinct):,} or more values, "
                f"such as {listing(target.levels[:3])}. Name another with --target, write it as "
                "plain numbers, or pass --kind softmax."
            )
        return "logistic" if len(distinct) == 2 else "softmax"
    if target.type == "boolean" or {*distinct} in ({0}, {1}, {0, 1}, {-1, 1}):
        return "logistic"
    # Whole numbers that keep away from zero are more often rounded quantities than counts.
    is_count = target.is_whole and 0 <= distinct[0] <= 1 and _skew(target.given) > 0
    return "poisson" if is_count else "linear"


def _outcome(target: Column, family: str, kind: str | None, notes: list[str]) -> Json:
    outcome: Json = {"target": target.name}
    if target.has_gaps:
        notes.append(f"Some rows have no {target.name}, so observe will need --on-error skip.")
    if kind in _CONJUGATE:
        return outcome
    if kind == "gp" and family != "linear":
        outcome["likelihood"] = family
    is_plain_binary = target.type == "boolean" or (
        target.type == "number" and {*target.distinct} <= {-1, 0, 1}
    )
    if family == "logistic" and not is_plain_binary:
        outcome["classes"] = _two_classes(target)
    elif family == "poisson" and kind is None:
        notes.append(f"Taking {target.name} as counts. If it is not, pass --kind linear.")
    elif family == "linear" and kind is None and _is_lognormal(target.given):
        outcome["target"] = {"name": target.name, "transform": "log"}
        notes.append(
            f"{target.name} is positive and skewed, so its logarithm is modelled. "
            "--kind linear keeps it plain."
        )
    return outcome


def _two_classes(target: Column) -> list[str]:
    """The positive one comes second: the rarer, unless the other's name denies something."""
    if len(target.levels) != 2:
        raise BadInput(
            f"logistic needs two classes, and {quote(target.name)} has "
            f"{listing(target.levels, 5)}. Leave --kind out."
        )
    counts = {level: target.cells.count(level) for level in target.levels}
    return sorted(
        counts, key=lambda level: (not _NEGATIVE.match(fold(level)), -counts[level], level)
    )


def _skew(y: Vector) -> float:
    return float(np.mean(((y - y.mean()) / (y.std() or 1)) ** 3))


def _is_lognormal(y: Vector) -> bool:
    return len(y) >= 30 and y.min() > 0 and _skew(y) > max(1, 2 * abs(_skew(np.log(y))))


def _response(target: Column, family: str, *, is_log: bool) -> Matrix:
    y = target.values[:, None]
    if family in ("logistic", "softmax"):
        return np.where(np.isnan(y), np.nan, y == target.distinct[:_MOST_CLASSES])
    return np.log(y) if is_log else np.log1p(np.abs(y)) if family == "poisson" else y


def _is_named_as_code(column: Column) -> bool:
    is_few = 2 < len(column.distinct) <= min(_MOST_CODES, len(column.given) / 3)
    named = words(column.name)
    return (
        column.is_whole
        and is_few
        and bool(named)
        and named[-1] in _CODE_WORDS
        and "per" not in named
    )


def _with_codes(inputs: list[Column], codes: set[str]) -> list[Column]:
    return [replace(each, type="category") if each.name in codes else each for each in inputs]


def _input(column: Column, cycles: Sequence[str] = ()) -> str | Json:
    options: Json = {"optional": True} if column.has_gaps else {}
    if cycles:
        options["cycles"] = cycles
        # The slope of a few days would be carried on for ever.
        if np.ptp(column.distinct) < 14 * DAY:
            options["trend"] = False
    return {"type": column.type, **options} if options else column.type
