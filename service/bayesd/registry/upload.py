"""One `observe` request: atomic or streamed, and counted once however often it is sent."""

import asyncio
from collections.abc import AsyncIterator

from bayesd import limits
from bayesd.core.records import cached_property, record, replace
from bayesd.core.rows import Rows
from bayesd.errors import BadInput, Fault
from bayesd.registry import codec
from bayesd.registry.compute import over, read_records
from bayesd.registry.intake import UNCOUNTED_BYTES, intake
from bayesd.registry.live import LiveModel
from bayesd.registry.rounds import Claim
from bayesd.registry.snapshot import Change
from bayesd.store.protocol import PARTLY_UNDONE
from bayesd.tables.columns import Notes, noted
from bayesd.tables.records import Block, Digest, Document, Parser, pieces
from bayesd.tables.schema import Batch

_SKIP_ADVICE = " Or pass on_error=skip."


@record
class Progress:
    """How far a request has got. Under an idempotency key it is stored with the rows it counts."""

    records: int = 0
    digest: str = ""
    """Of the records so far, to tell a retry from other content."""
    finished: bool = False
    accepted: int = 0
    skipped: int = 0
    faults: tuple[Fault, ...] = ()
    ignored: tuple[str, ...] = ()
    repeated: int = 0
    """Rows whose ids had had their outcomes already."""
    notes: Notes = ()

    def less(self, repeated: int) -> "Progress":
        if not repeated:
            return self
        return replace(self, accepted=self.accepted - repeated, repeated=self.repeated + repeated)

    def plus(self, records: Block, batch: Batch) -> "Progress":
        counted = replace(
            self,
            records=self.records + len(records),
            accepted=self.accepted + len(batch.rows),
            repeated=self.repeated + batch.repeated,
        )
        if not (batch.table.faults or batch.table.ignored or batch.table.notes):
            return counted
        return replace(
            counted,
            skipped=self.skipped + len(batch.faults),
            faults=(self.faults + batch.faults)[: limits.REPORTED_FAULTS],
            ignored=tuple(dict.fromkeys(self.ignored + batch.ignored))[: limits.REPORTED_FAULTS],
            notes=noted(self.notes, batch.table.notes),
        )


_NONE_YET = Progress()


@record
class Outcome:
    version: int
    rows: int
    progress: Progress


class Upload:
    """An atomic request is a stream that commits once, at its end."""

    def __init__(
        self, model: LiveModel, reader: Parser, *, key: str | None, stream: bool, skip: bool
    ) -> None:
        self._model, self._reader = model, reader
        self._key, self._stream, self._skip = key, stream, skip
        self._committed = Outcome(model.head.version, model.head.rows, _NONE_YET)
        self._progress = _NONE_YET
        self._held: list[Rows] = []
        self._held_ids: list[str] = []
        self._receipt: bytes | None = None
        self._hashed = 0
        self._speller = model.lexicon.speller(learning=True)

    @property
    def accepted(self) -> int:
        """How many rows stand so far."""
        return self._committed.progress.accepted

    @cached_property
    def _hash(self) -> Digest:
        return Digest()

    async def run(self, body: AsyncIterator[Block] | Document) -> Outcome:
        try:
            return await self._run(body)
        finally:
            self._speller.let_go()

    async def _run(self, body: AsyncIterator[Block] | Document) -> Outcome:
        if self._key is None:
            return await self._consume(body)
        with self._model.holding(self._key):
            if receipt := await self._model.receipt(self._key):
                if receipt.progress == PARTLY_UNDONE:
                    raise _partly_undone()
                self._receipt = receipt.progress
                self._progress = codec.decode(receipt.progress, Progress)
                self._committed = Outcome(receipt.version, receipt.rows, self._progress)
            return await self._consume(body)

    async def _consume(self, body: AsyncIterator[Block] | Document) -> Outcome:
        earlier = self._progress
        if isinstance(body, Document):
            if not earlier.records or await self._pass_over(body, earlier):
                await self._hold(body)
        else:
            async for arrived in body:
                records = await self._pass_over(arrived, earlier) if earlier.records else arrived
                for piece in pieces(records, len(self._model.schema.columns)):
                    await (self._learn(piece) if self._stream else self._hold(piece))
        if self._hashed < earlier.records:
            raise _other_content()
        if not earlier.finished:
            self._refuse_faults(at_least=1)
            if not self._progress.records:
                raise BadInput("The body holds no rows. Send at least one.")
            await self._commit(finished=True)
        return self._committed

    async def _pass_over(self, records: Block, earlier: Progress) -> Block:
        """What is left after the records that an earlier attempt committed."""
        repeated = records[: max(0, earlier.records - self._hashed)]
        if repeated:
            await self._digest(repeated)
            if self._hashed == earlier.records and str(self._hash) != earlier.digest:
                raise _other_content()
        if earlier.finished and len(records) > len(repeated):
            raise _other_content()
        return records[len(repeated) :]

    async def _hold(self, records: Block) -> None:
        batch = await self._read(records)
        if batch.doubt and (self._skip or batch.doubt is batch.faults[0]):
            raise BadInput.of(batch.doubt)
        # Short rows can stand for many cells, so the body's size does not bound theirs.
        if (size := 8 * batch.rows.cells) > UNCOUNTED_BYTES:
            intake.hold(self._model.name, size)
        await self._take(records, batch)
        self._refuse_faults(at_least=limits.REPORTED_FAULTS)
        self._model.schema.check_size(self._progress.accepted)

    async def _learn(self, records: Block) -> None:
        batch = await self._read(records)
        fault = batch.faults[0] if batch.faults and not self._skip else batch.doubt
        advice = "" if fault is batch.doubt else _SKIP_ADVICE
        if fault is not None:
            # Exactly the rows before the fault stand, however the body was cut into chunks.
            records = records[: (fault.row or 0) - records.first_row]
            batch = await self._read(records) if records else batch
        if records:
            await self._take(records, batch)
            await self._commit(finished=False)
        if fault is not None:
            raise BadInput.of(fault, advice=advice)

    async def _read(self, records: Block) -> Batch:
        batch = await read_records(self._reader, records)
        if batch.is_late:
            batch = await self._model.waitlist.join(batch)
        return await self._model.lexicon.respell(batch, self._speller)

    async def _take(self, records: Block, batch: Batch) -> None:
        await self._digest(records)
        self._progress = self._progress.plus(records, batch)
        if len(batch.rows):
            self._held.append(batch.rows)
            self._held_ids += batch.ids

    async def _digest(self, records: Block) -> None:
        if self._key is not None:
            if not self._hashed:
                self._hash.add_records([self._reader.signature])
            await over(records, lambda: records.add_to(self._hash))
        self._hashed += len(records)

    def _refuse_faults(self, at_least: int) -> None:
        # An earlier attempt may have skipped rows, which this one need not answer for.
        if not self._skip and self._progress.skipped - self._committed.progress.skipped >= at_least:
            faults = self._progress.faults[len(self._committed.progress.faults) :]
            advice = _SKIP_ADVICE if self._progress.accepted else ""
            raise BadInput.of(*faults or self._progress.faults, advice=advice)

    async def _commit(self, *, finished: bool) -> None:
        digest = "" if self._key is None else str(self._hash)
        progress = replace(self._progress, digest=digest, finished=finished)
        held = self._held
        if len(held) > 1:
            held = [await asyncio.to_thread(Rows.concatenate, held)]
        change = Change(held[0] if held else None)
        late = self._model.waitlist.late(self._held_ids) if self._held_ids else None
        self._held, self._held_ids = [], []

        def receipt(repeated: int) -> bytes:
            return codec.encode(progress.less(repeated))

        claim = None if self._key is None else Claim(self._key, receipt, self._receipt)
        applied = await self._model.apply(change, claim, late)
        self._speller.let_go()
        if claim and not finished:
            self._receipt = receipt(applied.repeated)
        self._progress = progress.less(applied.repeated)
        self._committed = Outcome(applied.version, applied.rows, self._progress)


def _partly_undone() -> BadInput:
    detail = (
        "a rollback undid some of this stream's rows, and the earlier ones stand. Send only the "
        "rest, with a new key."
    )
    return BadInput.of(Fault(detail, "Idempotency-Key"))


def _other_content() -> BadInput:
    detail = (
        "this key was used with other rows. Send the same rows from the start, or use a new key."
    )
    return BadInput.of(Fault(detail, "Idempotency-Key"))
