"""Times every reader per byte, against the Claude Code reader.

    python bench/readers.py FOLDER... [--megabytes 20]

The small input is the folders' files as they are. The large one is a single file: the median sample with
its records repeated under new ids. Times are processor time, best of three; sizes are decompressed.
Every ratio is to Claude Code on all of its samples, since its single files differ severalfold.
"""

import argparse
import gc
import json
import os
import re
import shutil
import sqlite3
import tempfile
import time
import zipfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from turnmeter.ingest.discovery import Found, Search
from turnmeter.ingest.formats import SOURCES
from turnmeter.ingest.log import Log
from turnmeter.ingest.reading import read_file

IDS = re.compile(r'("(?:id|uuid|\w+(?:Id|ID|_id|Uuid))": ?"[^"\\]+)"')
BASELINE = "claude_code"


def renamed(text, copy):
    return IDS.sub(rf'\g<1>{copy:04x}"', text) if copy else text


def grow_text(sample, target, copies):
    text = sample.read_text("utf-8-sig")
    try:
        document = json.loads(text)
    except ValueError:  # lines, of which the first may be a header
        header, _, body = text.rstrip("\n").partition("\n")
        text = "\n".join([header, *(renamed(body, copy) for copy in range(copies))]) + "\n"
    else:
        lists = [document] if isinstance(document, list) else document.values()
        records = max((value for value in lists if isinstance(value, list)), key=len)
        once = json.dumps(records)
        records[:] = [record for copy in range(copies) for record in json.loads(renamed(once, copy))]
        text = json.dumps(document, indent=2 if "\n" in text.strip() else None)
    target.write_text(text, "utf-8")


def grow_archive(sample, target, copies):
    with zipfile.ZipFile(sample) as small, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as large:
        for name in small.namelist():
            for copy in range(copies if name.startswith("samples/") else 1):
                own_name = name.replace("/", f"/{copy}-") if copy else name
                large.writestr(own_name, renamed(small.read(name).decode(), copy))


def grow_database(sample, target, copies):
    shutil.copy(sample, target)
    with closing(sqlite3.connect(target)) as database, database:
        for table in ("session", "message", "part"):
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(
                f"{name} || :copy" if re.search("(^|_)id$", name) else name for name in columns
            )
            [last] = database.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            # The sample's size is mostly empty tables, so it takes more copies to reach the target.
            query = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= {last}"
            database.executemany(query, ({"copy": copy} for copy in range(8 * copies)))


def inputs_of(path):
    """Cline's content is in a second file."""
    return [path, *path.parent.glob("api_conversation_history.json")]


def size_of(path):
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    with Log(str(path)).open() as file:
        return len(file.read()) + sum(other.stat().st_size for other in inputs_of(path)[1:])


def grown(samples, folder, size):
    """The large input, if a sample is in a form that can be grown."""
    growers = dict.fromkeys((".json", ".jsonl", ".csv"), grow_text) | {
        ".eval": grow_archive,
        ".db": grow_database,
    }
    plain = sorted((path for path in samples if path.suffix in growers), key=size_of)
    if not plain:
        return []
    sample = plain[len(plain) // 2]
    for path in inputs_of(sample):
        growers[path.suffix](path, folder / path.name, max(2, size // size_of(sample)))
    return [folder / sample.name]


def seconds_of(work):
    times = []
    for _ in range(3):
        gc.collect()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def speed(source, paths):
    """Megabytes, and milliseconds for each."""
    megabytes = sum(map(size_of, paths)) / 1e6
    seconds = seconds_of(lambda: [list(source.reader.read(Log(str(path)))) for path in paths])
    return megabytes, 1000 * seconds / megabytes


def samples_in(folders):
    samples = defaultdict(list)
    for found in Search().paths(folders):
        reading = read_file(Found(found.path, found.size, found.stamp))
        if any(thread.calls for thread in reading.threads):
            samples[reading.source.module].append(Path(found.path))
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--megabytes", type=int, default=20)
    options = parser.parse_args()
    gc.disable()  # as in turnmeter itself
    samples, baseline = samples_in(options.folders), None
    if BASELINE not in samples:
        parser.error("the folders hold no Claude Code log to compare with")
    print(f"{'':16}" + "".join(f"{name + ' MB':>12}{'ms/MB':>8}{'ratio':>7}" for name in ("small", "large")))
    for source in sorted(SOURCES, key=lambda source: source.module != BASELINE):
        small, row = samples[source.module], ""
        with tempfile.TemporaryDirectory() as folder:
            large = grown(small, Path(folder), options.megabytes * 10**6)
            for paths in (small, large):
                if paths:
                    megabytes, pace = speed(source, paths)
                    baseline = baseline or pace
                    row += f"{megabytes:12.1f}{pace:8.1f}{pace / baseline:7.1f}"
        print(f"{source.module:16}{row or '   no sample'}", flush=True)

    with tempfile.TemporaryDirectory() as home:
        os.environ.clear()
        os.environ.update(HOME=home, USERPROFILE=home)
        seconds = seconds_of(lambda: list(Search().usual_places()))
    print(f"\nFinding that no agent is installed: {1000 * seconds:.2f} ms")


if __name__ == "__main__":
    main()
