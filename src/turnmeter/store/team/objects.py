"""Lists, reads and writes whole files by address: a local path, or s3://bucket/key."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Final, NamedTuple, TypeVar

from turnmeter.errors import TurnmeterError
from turnmeter.settings import write_atomically
from turnmeter.store.ledger.pool import cores

Job = TypeVar("Job")
T = TypeVar("T")

_S3: Final = "s3://"
_CONNECTIONS: Final = 16
_KEYS_HINT: Final = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_HINTS: Final = {
    "NoSuchBucket": "the bucket does not exist",
    "NoSuchKey": "it was deleted while being read",
    "AccessDenied": f"access was denied; {_KEYS_HINT}",
    "InvalidAccessKeyId": f"the server does not know this access key; {_KEYS_HINT}",
    "SignatureDoesNotMatch": f"the secret key is wrong; {_KEYS_HINT}",
}
_making_client: Final = Lock()


class Entry(NamedTuple):
    address: str
    stamp: str  # changes whenever the file does


def is_remote(address: str) -> bool:
    return address.startswith(_S3)


def address_of(given: str) -> str:
    """In the one spelling that the other functions take."""
    if given.lower().startswith(_S3):
        return _S3 + given[len(_S3) :].rstrip("/")
    if "://" in given:
        raise TurnmeterError(f"{given} is neither a folder nor an s3:// address")
    return Path(given).expanduser().absolute().as_posix()


def files_under(address: str, ending: str) -> list[Entry]:
    """The file itself, or all below it. What cannot be listed is an error, since it might hold calls."""
    if is_remote(address):
        # The prefix `team` also matches `team-b/…`, so the folder and the file are asked for apart.
        pages = [*_pages(f"{address}/")]
        if not any(page.get("Contents") for page in pages):
            pages = [*_pages(address, Delimiter="/")]
        bucket = _split(address)[0]
        found = (
            Entry(f"{_S3}{bucket}/{item['Key']}", item["ETag"])
            for page in pages
            for item in page.get("Contents", ())
            if item["Key"].endswith(ending) and not item["Key"].endswith("/")
        )
        return [entry for entry in found if f"{entry.address}/".startswith(f"{address}/")]
    if not os.path.isdir(address):
        return [_local_entry(address)] if address.endswith(ending) else []
    walk = os.walk(address, onerror=_raise, followlinks=True)
    return [
        _local_entry(f"{folder}/{name}")
        for folder, _, names in walk
        for name in names
        if name.endswith(ending) and not name.startswith(".")
    ]


def folders_in(address: str) -> list[str]:
    if is_remote(address):
        prefixes = (
            x for page in _pages(f"{address}/", Delimiter="/") for x in page.get("CommonPrefixes", ())
        )
        return [prefix["Prefix"].split("/")[-2] for prefix in prefixes]
    return os.listdir(address) if os.path.exists(address) else []


def read(address: str) -> bytes:
    if not is_remote(address):
        return Path(address).read_bytes()
    with _s3(address) as (client, bucket, key):
        return bytes(client.get_object(Bucket=bucket, Key=key)["Body"].read())


def write(address: str, content: bytes) -> None:
    """Readers see all of it or no file, whenever the writer dies."""
    if is_remote(address):
        with _s3(address) as (client, bucket, key):
            client.put_object(Bucket=bucket, Key=key, Body=content)
    else:
        Path(address).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(address), content, mode=0o666)


def for_each(function: Callable[[Job], T], jobs: Iterable[Job], remote: bool) -> list[T]:
    """Several at a time, since most of the time goes to waiting, or to code outside Python."""
    pool = ThreadPoolExecutor(_CONNECTIONS if remote else cores())
    try:
        return list(pool.map(function, jobs))
    finally:
        pool.shutdown(cancel_futures=True)


def download(entries: Iterable[Entry], folder: str) -> dict[str, str]:
    """Returns the address of each local copy. Files keep their neighbours, which some readers need."""

    def fetch(entry: Entry) -> tuple[str, str]:
        from urllib.parse import quote

        names = [quote(name, safe="= ") for name in entry.address.removeprefix(_S3).split("/")]
        path = Path(folder, *(name if name.strip(".") else f"%{name}%" for name in names))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(read(entry.address))
        return str(path), entry.address

    return dict(for_each(fetch, entries, remote=True))


def _local_entry(path: str) -> Entry:
    facts = os.stat(path)
    return Entry(path.replace(os.sep, "/"), f"{facts.st_size} {facts.st_mtime_ns}")


def _raise(error: OSError) -> None:
    raise error


def _split(address: str) -> tuple[str, str]:
    bucket, _, key = address.removeprefix(_S3).partition("/")
    return bucket, key


def _pages(prefix: str, **options: str) -> Iterator[dict[str, Any]]:
    with _s3(prefix) as (client, bucket, key):
        yield from client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key, **options)


@contextmanager
def _s3(address: str) -> Iterator[tuple[Any, str, str]]:
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    try:
        with _making_client:
            client = _client(os.getpid(), *(x for x in os.environ.items() if x[0].startswith("AWS_")))
        yield client, *_split(address)
    except ClientError as error:
        raise TurnmeterError(f"{address}: {_HINTS.get(error.response['Error'].get('Code'), error)}") from None
    except NoCredentialsError:
        raise TurnmeterError(f"{address}: found no credentials; {_KEYS_HINT}") from None
    except (BotoCoreError, ValueError) as error:
        raise TurnmeterError(f"{address}: {error}") from None


@cache
def _client(*circumstances: object) -> Any:
    """One for each process and set of AWS variables: a forked worker must not share connections."""
    from botocore.config import Config
    from botocore.session import Session

    config = Config(
        connect_timeout=10,
        max_pool_connections=_CONNECTIONS,
        retries={"mode": "standard"},
        # By default botocore adds CRC32 headers, which some S3 vendors reject.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return Session().create_client("s3", config=config)
