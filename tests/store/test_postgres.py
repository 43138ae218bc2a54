import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from bayesd.errors import CannotStart, Unavailable
from bayesd.store.postgres import PostgresStore
from bayesd.store.protocol import Commit, Enlistment, ModelRecord, Waiting


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


@pytest.fixture
def url(cluster):
    return cluster.new_database()


def test_replicas_that_start_at_once_migrate_once_and_agree_on_a_new_model(url):
    together = threading.Barrier(4)

    def start(number):
        together.wait()
        with closing(PostgresStore(url)) as store:
            together.wait(30)
            return store.create(ModelRecord(str(number), "a", "{}"))

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(start, range(4)))) == 1


def test_a_turn_keeps_out_commits_to_its_own_model_only(url):
    with closing(PostgresStore(url)) as one, closing(PostgresStore(url)) as other:
        for name in "ab":
            one.create(ModelRecord(name, name, "{}"))
        with closing(one.take_turn("a")) as turn:
            remembered = Enlistment("a", [Waiting("id", "asked", b"", 1.0)])
            verdicts = other.commit([Commit("a", 0, 1, 1), Commit("b", 0, 1, 1), remembered])
            assert [verdict.done for verdict in verdicts] == [False, True, True]
            assert turn.commit(Commit("a", 0, 1, 7)).done
        assert other.commit([Commit("a", 1, 2, 8)])[0].done


def test_commits_are_synced_even_where_the_database_is_set_not_to(url):
    name = psycopg.conninfo.conninfo_to_dict(url)["dbname"]
    execute(url, f"ALTER DATABASE {name} SET synchronous_commit = off")
    with closing(PostgresStore(url)) as store, store._writing() as session:
        assert session.run("SHOW synchronous_commit") == [("on",)]


def test_a_read_only_database_is_not_ready(url):
    name = psycopg.conninfo.conninfo_to_dict(url)["dbname"]
    PostgresStore(url).close()
    execute(url, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    with closing(PostgresStore(url)) as store, pytest.raises(Unavailable, match="read-only"):
        store.check()


def test_a_database_in_a_newer_format_is_refused(url):
    PostgresStore(url).close()
    execute(url, "INSERT INTO bayesd_migrations VALUES (99)")
    with pytest.raises(CannotStart, match="Upgrade bayesd"):
        PostgresStore(url)


def test_a_bad_address_is_refused_without_its_password(cluster):
    for url in (cluster.url("absent"), cluster.url("a") + "&secret-word", "secret-word"):
        with pytest.raises(CannotStart, match="--database") as refusal:
            PostgresStore(url)
        assert "secret-word" not in str(refusal.value)
