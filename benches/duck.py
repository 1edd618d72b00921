"""Loads into a DuckDB file and into a lake, read back by DuckDB's own client."""

import os
import shutil
import sqlite3
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path

import contenders
import throughput
import work
from lab import Database, Failure, Lab, Process, timed, wait_until
from report import Figure, interleave, medians

HUGE = 10_000_000
REQUESTS = 1000
# So many requests make one figure: several turns of the upkeep, which belongs to their cost.
WINDOW = 64
TURN = 16
# Runs a script, and prints the seconds from connecting to closing, or else the value that it ends with.
CLIENT = """
import sys, time, duckdb
start = time.monotonic()
with duckdb.connect(config={"extension_directory": sys.argv[1], "autoinstall_known_extensions": False}) as connection:
    row = connection.execute(sys.argv[2]).fetchone()
print(time.monotonic() - start if sys.argv[3] == "seconds" else row[0])
"""
SCANS = """
import statistics, sys, time, duckdb
connection = duckdb.connect(config={"extension_directory": sys.argv[1], "autoinstall_known_extensions": False})
connection.execute(sys.argv[2])
def seconds():
    start = time.process_time()
    connection.execute("SELECT status, sum(amount), max(note) FROM orders GROUP BY status").fetchall()
    return time.process_time() - start
print(statistics.median(seconds() for _ in range(9)))
"""
# Both engines spell this alike.
DIGEST = """SELECT concat_ws(' ', count(*), sum(id), sum(customer), sum(amount * (id % 7)), sum(length(note)),
    count(*) FILTER (WHERE status = 'paid'), sum(extract(epoch FROM placed)::bigint)) FROM orders"""


class Warehouse:
    """A file or a lake, in a folder of its own."""

    def __init__(self, lab: Lab, source: Database, is_lake: bool) -> None:
        self.lab, self.source = lab, source
        self.tools = Path(os.environ["SHADOWMERGE_TEST_TOOLS"]) / "duckdb"
        self.folder = lab.folder / f"duck{next(lab.numbers)}"
        self.folder.mkdir()
        if is_lake:
            url = f"ducklake:sqlite:{self.folder}/catalog.db"
            place = f"url = '{url}'\ndata_path = '{self.folder}/data'"
            self.attach = f"ATTACH '{url}' AS dwh (DATA_PATH '{self.folder}/data'); USE dwh"
        else:
            place = f"url = 'duckdb:{self.folder}/dwh.duckdb'"
            self.attach = f"ATTACH '{self.folder}/dwh.duckdb' AS dwh; USE dwh"
        self.attach += "; SET enable_progress_bar = false"
        config = f"""
            [source]
            url = "{source.url}"
            [[target]]
            name = "dwh"
            {place}
            library = "{self.tools}/lib"
            extension_directory = "{self.tools}/extensions"
            interval = "10ms"
            [[table]]
            name = "public.*"
        """
        self.command = [str(lab.binary), "--config", lab.write(f"{self.folder.name}.toml", config)]

    def python(self, program: str, *arguments: str) -> str:
        return self.lab.run(f"{self.tools}/bin/python", "-c", program, f"{self.tools}/extensions", *arguments).strip()

    def copy_with_extension(self) -> float:
        source = f"LOAD postgres_scanner; ATTACH '{self.source.dsn}' AS pg (TYPE postgres, READ_ONLY)"
        script = f"{source}; {self.attach}; CREATE TABLE orders AS FROM pg.orders"
        return float(self.python(CLIENT, script, "seconds"))

    def cpu_of_a_scan(self) -> float:
        return float(self.python(SCANS, self.attach))

    def check_equal(self) -> None:
        theirs, ours = self.source.sql(DIGEST), self.python(CLIENT, f"{self.attach}; {DIGEST}", "value")
        if theirs != ours:
            raise Failure(f"the source has {theirs}, but DuckDB {ours}")


@contextmanager
def warehouse(lab: Lab, rows: int, is_lake: bool) -> Iterator[Warehouse]:
    """An empty one beside a source with so many orders. They must be equal in the end."""
    with work.orders(lab, lab.servers.source, rows) as source:
        made = Warehouse(lab, source, is_lake)
        yield made
        made.check_equal()
        shutil.rmtree(made.folder)


FORMS = {"a DuckDB file": False, "a lake": True}


def first_load(lab: Lab, rounds: int) -> Iterator[Figure]:
    peer = "the postgres extension"

    def seconds(by: str, is_lake: bool) -> float:
        with warehouse(lab, throughput.LARGE, is_lake) as target:
            lab.settle()
            return target.copy_with_extension() if by == peer else timed(lambda: lab.run(*target.command, "init"))

    for form, is_lake in FORMS.items():
        samples = interleave(rounds, {by: partial(seconds, by, is_lake) for by in (throughput.US, peer)})
        title = f"First load of {throughput.LARGE:,} rows into {form}: speed against {peer}"
        yield throughput.speed(title, samples[throughput.US], samples[peer], 0.8)


def backlog(lab: Lab, rounds: int) -> Iterator[Figure]:
    def into_postgres() -> float:
        with work.equal_pair(lab) as pair:
            command = contenders.our_command(lab, pair)
            lab.run(*command, "init", "--without-data")
            return drain(pair.source, command)

    def into_duckdb(is_lake: bool) -> float:
        with warehouse(lab, work.ROWS, is_lake) as target:
            lab.run(*target.command, "init")
            return drain(target.source, target.command)

    def drain(source: Database, command: list[str]) -> float:
        work.backlog(source)
        lab.settle()
        return timed(lambda: lab.run(*command, "load"))

    runs: dict[str, Callable[[], float]] = {form: partial(into_duckdb, is_lake) for form, is_lake in FORMS.items()}
    samples = interleave(rounds, runs | {"PostgreSQL": into_postgres})
    for form in FORMS:
        title = f"Backlog of 250,000 changes into {form}: speed against PostgreSQL"
        yield throughput.speed(title, samples[form], samples["PostgreSQL"], 1)


def memory(lab: Lab, _rounds: int) -> Iterator[Figure]:
    for form, is_lake in FORMS.items():
        with warehouse(lab, HUGE, is_lake) as target:
            peaks = {}
            for command in ("init", "load", "verify"):
                if command == "load":
                    work.backlog(target.source, 5000, HUGE)
                process = lab.spawn(*target.command, command)
                process.finish()
                peaks[command] = process.peak_bytes / 1e6
        basis = ", ".join(f"{command} {peak:.0f} MB" for command, peak in peaks.items())
        yield Figure(f"{HUGE:,} rows in {form}: peak memory", max(peaks.values()), " MB", basis, at_most=768)


def small_request(target: Warehouse, number: int) -> None:
    """It inserts 5 rows, updates 10 and deletes 2, all over the table, and waits for the daemon."""
    catalog = target.folder / "catalog.db"
    ids = [str((number * 12 + n) * 7919 % (work.ROWS + number * 5) + 1) for n in range(12)]
    first, before = work.ROWS + number * 5 + 1, newest_head(catalog)
    target.source.sql(f"""INSERT INTO orders SELECT {work.NEW_ROW} FROM generate_series({first}, {first + 4}) AS n;
        UPDATE orders SET amount = amount + 1 WHERE id IN ({", ".join(ids[:10])});
        DELETE FROM orders WHERE id IN ({", ".join(ids[10:])})""")
    wait_until("the request has landed", lambda: newest_head(catalog) > before)


def cpu_of_a_turn(target: Warehouse, daemon: Process, numbers: Iterator[int]) -> float:
    """For each of its requests."""
    start = daemon.cpu_seconds()
    for number in islice(numbers, TURN):
        small_request(target, number)
    return (daemon.cpu_seconds() - start) / TURN


def ageing(lab: Lab, rounds: int) -> Iterator[Figure]:
    """An old lake and a new one take turns, so that the machine's swings reach both."""
    with warehouse(lab, work.ROWS, is_lake=True) as old, warehouse(lab, work.ROWS, is_lake=True) as new:
        lab.run(*old.command, "init")
        lab.run(*new.command, "init")
        with lab.running(*old.command, "run") as old_daemon:
            for number in range(REQUESTS):
                small_request(old, number)
            scans = interleave(rounds, {"old": old.cpu_of_a_scan, "new": new.cpu_of_a_scan})
            with lab.running(*new.command, "run") as new_daemon:
                # The first request also pays for the start.
                small_request(new, 0)
                turns: dict[str, Callable[[], float]] = {
                    "old": partial(cpu_of_a_turn, old, old_daemon, count(REQUESTS)),
                    "new": partial(cpu_of_a_turn, new, new_daemon, count(1)),
                }
                requests = interleave(WINDOW // TURN, turns)
    means = {age: statistics.mean(seconds) for age, seconds in requests.items()}
    for what, cost in {"request": means, "scan": medians(scans)}.items():
        title = f"A lake after {REQUESTS:,} small requests: CPU of a {what}, against a new one"
        basis = f"{cost['old'] * 1000:.0f} ms against {cost['new'] * 1000:.0f} ms"
        yield Figure(title, cost["old"] / cost["new"], "×", basis, at_most=2)


def newest_head(catalog: Path) -> int:
    """The number of the file that holds the position, which each commit writes anew."""
    with closing(sqlite3.connect(catalog, timeout=60)) as connection:
        head = "SELECT table_id FROM ducklake_table WHERE table_name = 'sm_head'"
        query = f"SELECT max(data_file_id) FROM ducklake_data_file WHERE table_id IN ({head})"
        return int(connection.execute(query).fetchone()[0])
