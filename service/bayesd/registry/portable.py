"""A model as one file, for `export` and `import`. It is in the stored format, so holds no code."""

from dataclasses import dataclass

from bayesd.core.scoring.report import Report
from bayesd.errors import BadInput, TooLarge, Unreadable
from bayesd.registry import codec
from bayesd.registry.blueprint import Blueprint
from bayesd.registry.snapshot import Saved, Snapshot
from bayesd.spec import parse_spec
from bayesd.tables.json_records import parse_json

_LARGEST_COUNT = 2**53


@dataclass(frozen=True)
class Export:
    spec: str
    version: int
    saved: Saved


def pack(spec: str, head: Snapshot) -> bytes:
    return codec.encode(Export(spec, head.version, head.saved()))


def unpack(data: bytes) -> tuple[Blueprint, Snapshot]:
    if codec.format_of(data) is None:
        raise BadInput(
            "The body is not a bayesd export. Send the bytes that export gave; with curl, as "
            "--data-binary @FILE."
        )
    try:
        return _opened(codec.decode(data, Export))
    except TooLarge:
        raise
    except Unreadable as error:
        cause = error.detail
    except BadInput as error:
        cause = f"it is refused here ({error.detail.rstrip('.')})"
    except Exception:
        # The checksum shows only that the file is as it was written, not that bayesd wrote it.
        cause = "its parts do not fit together"
    raise BadInput(
        f"The export cannot be read: {cause}. Export it again, and send it whole and unchanged to "
        "a bayesd that is no older."
    )


def _opened(export: Export) -> tuple[Blueprint, Snapshot]:
    counts = (export.version, export.saved.rows)
    if not all(type(count) is int and 0 <= count < _LARGEST_COUNT for count in counts):
        raise Unreadable("its version or its count of rows is not a count")
    blueprint = Blueprint(parse_spec(parse_json(export.spec.encode())))
    head = Snapshot.initial(blueprint).restoring(export.saved, export.version)
    # What cannot answer now must not be stored, to fail at every later request.
    head.model.summarise()
    Report(head.scorer, head.scorecard).told()
    return blueprint, head
