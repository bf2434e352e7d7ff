"""Times commands on a large team's place: `python bench/team.py FOLDER [USERS]`.

Each made-up user has 10,000 calls over half a year, in one pushed file: the demo's sessions, repeated with
other keys, names and times. One user in fifty pushes some of them again from a second machine.
The folder is filled once and then reused. Commands may follow, each in quotes. It needs the extra `bench`.
"""

import json
import os
import random
import shlex
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, check_output

import psutil
import pyarrow as pa
import pyarrow.compute as pc

from turnmeter.query.selection import Selection
from turnmeter.store.inputs import Inputs
from turnmeter.store.redaction import Redaction
from turnmeter.store.team import objects
from turnmeter.store.team.key import TeamKey
from turnmeter.store.team.layout import batch_of, file_of, pusher_folder, summary_of

TURNMETER = [sys.executable, "-m", "turnmeter"]
CALLS_A_USER = 10_000
COMMANDS = (
    "report --by user",
    "report --by user",  # again, with the index that the first run kept
    "report",
    "report --by month,model",
    "report --by session",
    "overview",
    "profile",
    "cache",
    "tasks",
    "advise --since 2000-01",
    "report --by limit-window",
    "report --by call",
    "ledger export",
    "session",
    "check --stable-prefix --min-hit-rate 1%",
    "screens",
    "whatif --ttl 1h",
    "compare --by model",
    "ledger sql 'SELECT model, sum(cost_usd) FROM calls GROUP BY 1'",
    f"view -o {shlex.quote(os.path.join(tempfile.gettempdir(), 'team.html'))}",
)


def varied(array, name, user, salt, days):
    """The same shapes and counts, as another session of another day."""
    nulls = array.is_null() if array.null_count else None
    if pa.types.is_struct(array.type):
        fields = [varied(array.field(x.name), x.name, user, salt, days) for x in array.type]
        return pa.StructArray.from_arrays(fields, fields=list(array.type), mask=nulls)
    if pa.types.is_list(array.type):
        return pa.ListArray.from_arrays(array.offsets, varied(array.values, name, user, salt, days))
    if name in ("row_id", "digest", "keys", "seeks", "fingerprint"):
        return pc.bit_wise_xor(array, salt)
    if name in ("time", "start", "end", "started"):
        return pc.subtract(array, days * 86400 + salt % 96 * 900)
    if name in ("id", "session", "parent", "tool_call_id"):
        return pc.if_else(
            pc.equal(array, ""), array, pc.utf8_replace_slice(array, 2, 12, f"{salt:010x}"[:10])
        )
    return pa.repeat(user, len(array)) if name == "user" else array


def fill(place, users):
    key, chance = TeamKey("a key for the benchmark"), random.Random(0)
    with Inputs(demo=True).store() as store:
        disguise = Redaction(key, ())
        threads = [disguise.thread(x, "") for x in store.threads(Selection()) if x.agent == "claude-code"]
    rows = [(summary_of(thread, chance.getrandbits(63)), thread) for thread in threads]
    template = batch_of(rows).to_struct_array()
    repeats = -(-CALLS_A_USER // sum(len(thread.calls) for thread in threads))
    for number in range(users):
        user = f"user{number}"
        arrays = [varied(template, "", user, chance.getrandbits(63), 20 * n) for n in range(repeats)]
        pushes = [pa.RecordBatch.from_struct_array(pa.concat_arrays(arrays))]
        if number % 50 == 0:
            again = pushes[0][:3]
            pushes.append(again.set_column(2, "digest", pc.bit_wise_xor(again["digest"], 1)))
        for batch in pushes:
            name, content = file_of([batch], key.id)
            objects.write(f"{pusher_folder(place, key.id, user)}/{name}", content)


def measure(arguments):
    """Seconds, processor seconds, and the peak memory of the process and its workers together."""
    peak, started, before = 0, time.perf_counter(), os.times()
    as_json = [] if {"export", "view"} & set(arguments) else ["--json"]
    process = psutil.Popen([*TURNMETER, *arguments, *as_json], stdout=DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [x.memory_full_info() for x in (process, *process.children(recursive=True))]
            peak = max(peak, sum(getattr(memory, "pss", memory.rss) for memory in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)  # each look takes the processor from the command
    if process.returncode:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4]), peak


def main(folder, users="1000", *commands):
    place = objects.address_of(folder)
    with tempfile.TemporaryDirectory() as home:
        os.environ["TURNMETER_HOME"] = home
        if not os.path.exists(place):
            fill(place, int(users))
        sizes = [path.stat().st_size for path in Path(place).rglob("*.parquet")]
        print(f"{len(sizes):,} files, {sum(sizes) / 1e6:,.0f} MB")
        for command in commands or COMMANDS:
            seconds, busy, peak = measure([*shlex.split(command), place])
            print(f"{command:28} {seconds:6.1f} s {busy:6.1f} s busy {peak / 1e9:5.2f} GB", flush=True)
        report = json.loads(check_output([*TURNMETER, "report", "--json", place]))
        print(f"{report['total']['calls']:,} calls")


if __name__ == "__main__":
    main(*sys.argv[1:])
