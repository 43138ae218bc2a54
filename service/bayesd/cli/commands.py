"""The commands that call a server. Each imports what it needs when it runs, so --help is quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from bayesd.cli.sources import Reading
    from bayesd.client import Client


def add_commands(app: typer.Typer) -> None:
    for command in (create, observe, predict, show, list_, delete, export, import_):
        app.command(command.__name__.rstrip("_"), rich_help_panel="Models")(command)


class Mark(StrEnum):
    point = "point"
    comma = "comma"


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


class Handling(StrEnum):
    fail = "fail"
    skip = "skip"


class Method(StrEnum):
    laplace = "laplace"
    map = "map"
    mcmc = "mcmc"


def _in(panel: str, help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel=panel, metavar=metavar)


_SERVER, _FILE, _PROPOSAL = "Server", "Reading the table", "Proposing a spec"
_STANDARD = Path("-")
_TABLE = "CSV, .xlsx, JSON, NDJSON, Arrow or Parquet. - is a pipe."

Name = Annotated[str, typer.Argument(help="The model's name.")]
Table = Annotated[Path, typer.Argument(help=f"The table: {_TABLE}", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for scripts.")]
Url = Annotated[str | None, _in(_SERVER, "By default BAYESD_URL, or http://127.0.0.1:8000.")]
Key = Annotated[str | None, _in(_SERVER, "By default BAYESD_KEY.")]
Sheet = Annotated[str | None, _in(_FILE, "Of a workbook. By default the first with a table.")]
Delimiter = Annotated[str | None, _in(_FILE, "Such as semicolon or tab.")]
Decimal = Annotated[Mark | None, _in(_FILE, "Settles 1,234.")]
DateOrder = Annotated[Order | None, _in(_FILE, "Settles 03/04/2026.")]
Encoding = Annotated[str | None, _in(_FILE, "Such as windows-1250.")]
Na = Annotated[list[str] | None, _in(_FILE, "What a missing value is written as. Repeatable.")]


def create(
    name: Name,
    file: Annotated[Path, typer.Argument(help=f"A JSON spec, or a table: {_TABLE}")],
    target: Annotated[
        str | None, _in(_PROPOSAL, "The column to predict. By default the last.", "--target", "-t")
    ] = None,
    kind: Annotated[str | None, _in(_PROPOSAL, "Such as linear, poisson or gp.")] = None,
    inputs: Annotated[
        list[str] | None, _in(_PROPOSAL, "Use just these columns.", metavar="A,B")
    ] = None,
    ignore: Annotated[
        list[str] | None, _in(_PROPOSAL, "Leave these columns out.", metavar="A,B")
    ] = None,
    types: Annotated[
        list[str] | None,
        _in(_PROPOSAL, "Such as zip=category. Repeatable.", "--type", metavar="COLUMN=TYPE"),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the spec, and create nothing.")
    ] = False,
    as_json: AsJson = False,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    na: Na = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Create a model from a spec, or from a table's columns."""
    from bayesd.cli import creating

    with _connected(url, key, as_json) as client:
        wishes = creating.Wishes(target, kind, inputs or [], ignore or [], types or [])
        reading = _reading(sheet, delimiter, decimal, date_order, encoding, na)
        creating.create(client, name, file, reading, wishes, dry_run=dry_run, as_json=as_json)


def observe(
    name: Name,
    file: Table = _STANDARD,
    on_error: Annotated[
        Handling, typer.Option(help="Stop at a bad row, or skip it.")
    ] = Handling.fail,
    again: Annotated[
        bool, typer.Option("--again", help="Learn the whole file, even rows sent before.")
    ] = False,
    resume: Annotated[
        str | None, typer.Option(help="A name for a pipe, so that sending it again is safe.")
    ] = None,
    as_json: AsJson = False,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    na: Na = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Learn the rows of a file or a pipe.

    Run it again after an interruption, or when the file has grown: each row counts once.
    """
    from bayesd.cli import observing

    with _connected(url, key, as_json) as client:
        observing.observe(
            client,
            name,
            file,
            _reading(sheet, delimiter, decimal, date_order, encoding, na),
            on_error="skip" if on_error == Handling.skip else "fail",
            again=again,
            resume=resume,
            as_json=as_json,
        )


def predict(
    name: Name,
    file: Table = _STANDARD,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A .csv, .tsv, .json or .ndjson file.", show_default=False
        ),
    ] = _STANDARD,
    level: Annotated[float, typer.Option(help="The probability in each interval.")] = 0.95,
    quantile: Annotated[
        list[float] | None, typer.Option(help="Add this quantile, such as 0.9. Repeatable.")
    ] = None,
    above: Annotated[float | None, typer.Option(help="Add the chance of more than this.")] = None,
    method: Annotated[Method, typer.Option(help="How the posterior is used.")] = Method.laplace,
    as_json: AsJson = False,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    na: Na = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Copy a table, with predictions and intervals added."""
    from bayesd.cli import predicting

    asking: Any = {"level": level, "quantiles": quantile, "above": above, "method": method.value}
    with _connected(url, key, as_json) as client:
        reading = _reading(sheet, delimiter, decimal, date_order, encoding, na)
        predicting.predict(client, name, file, output, reading, asking, as_json=as_json)


def show(
    name: Name,
    everything: Annotated[bool, typer.Option("--all", help="Every term or group.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """What a model has learned, and how well it predicts."""
    from bayesd.cli import showing

    with _connected(url, key, as_json) as client:
        showing.show(client, name, everything=everything, as_json=as_json)


def list_(
    prefix: Annotated[str, typer.Argument(help="Only names that start so.")] = "",
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """List the models."""
    from bayesd.cli import showing

    with _connected(url, key, as_json) as client:
        showing.list_models(client, prefix, as_json=as_json)


def delete(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask on a terminal.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Remove a model, and all that it has learned."""
    from bayesd.cli.terminal import counted

    with _connected(url, key, as_json) as client:
        model = client.describe(name)
        held = f"{name}, which has learned {counted(model.rows)}"
        if not yes and sys.stdin.isatty():
            typer.confirm(f"Delete {held}?", abort=True, err=True)
        client.delete(name)
        _tell(f"Deleted {name}.", model.as_json() if as_json else None)


def export(
    name: Name,
    file: Annotated[
        Path | None, typer.Argument(help="By default NAME.bayesd. - is a pipe.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Save a model as one portable file."""
    from bayesd.cli.failures import Misuse
    from bayesd.cli.outputs import written

    file = file or Path(f"{name}.bayesd")
    with _connected(url, key, as_json) as client:
        if file == _STANDARD and sys.stdout.isatty():
            raise Misuse("An export is not text. Name a file, or pipe it on.")
        data = client.export_model(name)
        with written(file) as out:
            out.write(data)
        if file != _STANDARD:
            saved = {"name": name, "file": str(file), "bytes": len(data)}
            _tell(f"Exported {name} to {file} ({len(data):,} bytes).", saved if as_json else None)


def import_(
    name: Annotated[str, typer.Argument(help="A name for the new model.")],
    file: Annotated[Path, typer.Argument(help="What export wrote. - is a pipe.")],
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Create a model from an export. It never replaces one."""
    from bayesd.cli.opening import opened
    from bayesd.cli.terminal import counted

    with _connected(url, key, as_json) as client, opened(file) as export:
        model = client.import_model(name, export.read())
        _tell(f"Imported {name}, with {counted(model.rows)}.", model.as_json() if as_json else None)


def _connected(url: str | None, key: str | None, as_json: bool) -> "AbstractContextManager[Client]":
    from bayesd.cli.session import connected

    return connected(url, key, as_json)


def _reading(
    sheet: str | None,
    delimiter: str | None,
    decimal: Mark | None,
    date_order: Order | None,
    encoding: str | None,
    na: list[str] | None,
) -> "Reading":
    from bayesd.cli.failures import Misuse
    from bayesd.cli.sources import Reading
    from bayesd.tables.headers import delimiter_named
    from bayesd.tables.unpacking import encoding_named

    try:
        delimiter = None if delimiter is None else delimiter_named(delimiter)
    except ValueError as error:
        raise Misuse(f"--delimiter: {error}") from None
    try:
        encoding = encoding and encoding_named(encoding)
    except ValueError as error:
        raise Misuse(f"--encoding: {error}") from None
    told = {
        "delimiter": delimiter,
        "decimal": decimal and decimal.value,
        "date_order": date_order and date_order.value,
        "encoding": encoding,
        "na": na,
    }
    spelling: Any = {option: value for option, value in told.items() if value}
    return Reading(spelling, sheet)


def _tell(sentence: str, document: Any) -> None:
    from bayesd.cli.terminal import print_json, say

    if document is None:
        say(sentence)
    else:
        print_json(document)
