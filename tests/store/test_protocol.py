"""What the registry relies on, for every store. A new one joins by an entry in `STORES`."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from bayesd import limits
from bayesd.errors import BayesdError
from bayesd.store.protocol import Commit, ModelRecord, Receipt, Versioned
from bayesd.store.sqlite import SqliteStore

STORES = {"sqlite": SqliteStore}

A = ModelRecord("id-a", "a", '{"z": 1, "a": "é"}')
B = ModelRecord("id-b", "b", "{}")


@pytest.fixture(params=STORES)
def open_store(request, tmp_path):
    """Each call opens the same data."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(STORES[request.param](tmp_path)))


@pytest.fixture
def store(open_store):
    store = open_store()
    store.create(A)
    store.create(B)
    return store


def entry(version):
    return Versioned(version, b"\0\xff entry %d" % version)


def checkpoint(version):
    return Versioned(version, b"\0\xff checkpoint %d" % version)


def receipt(version, key="key"):
    return Receipt(key, version, 10 * version, b"\0\xff progress %d" % version)


def step(record, version, **more):
    return Commit(record.id, version - 1, version, 10 * version, [entry(version)], **more)


def whole_step(record, version):
    return step(record, version, receipts=[receipt(version)], checkpoint=checkpoint(version))


def contents(store, record):
    return (
        store.entries(record.id, 0),
        store.checkpoints(record.id),
        store.receipt(record.id, "key"),
    )


def test_a_taken_name_keeps_its_first_model(store):
    assert store.create(ModelRecord("other", "a", "{}")) == A
    assert store.find("a") == A


def test_names_differ_by_case(store):
    assert store.find("A") is None
    assert store.create(ModelRecord("upper", "A", "{}")).id == "upper"


def test_pages_are_in_byte_order_and_a_prefix_has_no_wildcards(store):
    for name in ("a_1", "ab1", "a-1", "Z", "az"):
        store.create(ModelRecord(name, name, "{}"))

    def names(prefix="", after="", limit=99):
        return [record.name for record in store.page(prefix, after, limit)]

    assert names() == ["Z", "a", "a-1", "a_1", "ab1", "az", "b"]
    assert names("a_") == ["a_1"]
    assert names("%") == []
    assert names("a", after="a-1", limit=2) == ["a_1", "ab1"]


def test_all_of_a_commit_is_there_after_reopening(store, open_store):
    assert store.commit([whole_step(A, 1)]) == [True]
    store.close()
    store = open_store()
    assert store.find("a") == replace(A, version=1, rows=10)
    assert contents(store, A) == ([entry(1)], [checkpoint(1)], receipt(1))
    assert contents(store, B) == ([], [], None)


def test_a_commit_from_another_version_is_refused_alone(store):
    assert store.commit([whole_step(A, 2), step(B, 1)]) == [False, True]
    assert (store.find("a"), contents(store, A)) == (A, ([], [], None))
    assert store.entries(B.id, 0) == [entry(1)]


def test_only_the_first_of_two_commits_from_one_version_wins(store):
    assert store.commit([step(A, 1), whole_step(A, 1)]) == [True, False]
    assert contents(store, A) == ([entry(1)], [], None)


def test_a_transaction_that_fails_leaves_nothing(store):
    clashing = replace(step(B, 1), entries=[entry(1), entry(1)])
    with pytest.raises(BayesdError):
        store.commit([whole_step(A, 1), clashing])
    assert (store.find("a"), contents(store, A)) == (A, ([], [], None))
    store.check()
    assert store.commit([step(A, 1)]) == [True]


def test_a_receipt_moves_on_without_a_new_version(store):
    store.commit([step(A, 1, receipts=[receipt(1)])])
    finished = replace(receipt(1), progress=b"finished")
    assert store.commit([Commit(A.id, 1, 1, 10, receipts=[finished])]) == [True]
    assert store.receipt(A.id, "key") == finished


def test_a_checkpoint_keeps_the_sound_one_and_the_log_after_that(store):
    store.commit([whole_step(B, 1)])
    for version, sound in ((1, 0), (2, 1), (3, 2), (4, 2)):
        store.commit([step(A, version, checkpoint=checkpoint(version), sound_checkpoint=sound)])
    assert store.checkpoints(A.id) == [checkpoint(4), checkpoint(2)]
    assert store.entries(A.id, 0) == [entry(3), entry(4)]
    assert store.entries(A.id, 3) == [entry(4)]
    assert contents(store, B) == ([entry(1)], [checkpoint(1)], receipt(1))


def test_receipts_outlive_checkpoints_until_they_are_old(store, monkeypatch):
    store.commit([whole_step(A, 1)])
    store.commit([step(A, 2, checkpoint=checkpoint(2), sound_checkpoint=1)])
    assert store.receipt(A.id, "key") == receipt(1)
    monkeypatch.setattr(limits, "RECEIPT_SECONDS", -60.0)
    store.commit([step(A, 3, checkpoint=checkpoint(3), sound_checkpoint=2)])
    assert store.receipt(A.id, "key") is None


def test_nothing_of_a_deleted_model_remains_or_reaches_its_successor(store):
    store.commit([whole_step(A, 1), whole_step(B, 1)])
    assert [store.delete("a"), store.delete("a")] == [True, False]
    successor = store.create(replace(A, id="fresh"))
    assert store.commit([step(A, 1), step(A, 2)]) == [False, False]
    assert contents(store, A) == contents(store, successor) == ([], [], None)
    assert contents(store, B) == ([entry(1)], [checkpoint(1)], receipt(1))
