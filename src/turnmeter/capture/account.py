"""An attempt's running cost. It is kept in memory until another process joins, and from then on in a file."""

import os
import tempfile
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from threading import RLock
from typing import Final, Protocol, TypeVar

from msgspec import Struct, msgpack

from turnmeter.capture.recorder import Process
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import Money

T = TypeVar("T")

_MOST_UNPRICED_BILLS: Final = 256
_LOCK_SECONDS: Final = 60
# One for all accounts. A fork takes it, so that no child begins in the middle of a transaction.
LOCK: Final = RLock()


class Hold(Struct, array_like=True, gc=False):
    """Money set aside for a call under way."""

    process: int
    amount: Money


class Balance(Struct, gc=False):
    """What all the processes of an attempt know together."""

    cost: Money = 0  # measured
    estimated: Money = 0  # of the calls whose cost is unknown; it counts only against a budget
    calls: int = 0
    unmeasured_calls: int = 0
    unpriced_tokens: int = 0
    unpriced_model: str = ""
    holds: dict[str, Hold] = {}
    # Batches and background requests that were not fetched yet: the estimate, and how many calls it covers.
    orders: dict[str, tuple[Money, int]] = {}
    longest_answer: int = 0  # in tokens
    largest_excess: Money = 0  # the most by which a call has cost more than was reserved for it
    stopped: str = ""  # why the budget has refused a call
    ended: bool = False

    @property
    def spent(self) -> Money:
        return self.cost + self.estimated

    @property
    def reserved(self) -> Money:
        return sum(hold.amount for hold in self.holds.values())


class Entry(Protocol):
    def add_to(self, balance: Balance) -> None: ...


class Account:
    """A balance that threads and processes may change at once."""

    def __init__(self, task: str, limit: Money | None, path: str | None = None) -> None:
        """With a `path` it joins another process's account. An empty one means that sharing failed."""
        self.task = task
        self.limit = limit
        self._path = path or ""
        self._owner = Process.id if path is None else 0
        self._balance = Balance()
        self._entries: deque[Entry] = deque()
        self._is_busy = False

    def __reduce__(self) -> tuple[object, ...]:
        return Account, (self.task, self.limit, self.share())

    @property
    def is_owned(self) -> bool:
        return self._owner == Process.id

    def post(self, entry: Entry) -> None:
        """Where nothing waits for it, an entry is priced later, since loading the prices is slow."""
        self._entries.append(entry)
        if self.limit is not None or self._path or len(self._entries) >= _MOST_UNPRICED_BILLS:
            self.balance()

    def balance(self) -> Balance:
        return self.change(lambda balance: balance)

    def state(self) -> Balance:
        """The balance without the entries that wait, which is enough to know whether it has ended."""
        return self._balance if self.is_owned else self.balance()

    def change(self, action: Callable[[Balance], T]) -> T:
        """Runs the action while nobody else can read the balance. Raises OSError if it is out of reach."""
        with LOCK:
            if self._is_busy:  # the collector has ended a stream in the middle of a change
                return action(self._balance)
            self._is_busy = True
            try:
                if self._path:
                    return self._change_file(action)
                if not self.is_owned and self.limit is not None and not self._balance.ended:
                    raise OSError("it could not be shared with this process")
                return self._apply(action)
            finally:
                self._is_busy = False

    def share(self) -> str:
        """The path by which another process joins. Empty if no file can be made."""
        import sqlite3

        with LOCK, suppress(OSError, sqlite3.Error, TurnmeterError):
            if not self._path and self.is_owned and not self._balance.ended:
                descriptor, path = tempfile.mkstemp(prefix="turnmeter-account-")
                os.close(descriptor)
                self._remove = weakref.finalize(Account, _remove, path, self._owner)  # at the latest, at exit
                with closing(sqlite3.connect(path, isolation_level=None)) as file:
                    file.execute("PRAGMA synchronous = OFF")
                    file.execute(
                        "CREATE TABLE account AS SELECT ? AS balance", [msgpack.encode(self.balance())]
                    )
                self._path = path
        return self._path

    def end(self) -> None:
        """Only the process that began an attempt ends it."""
        if not self.is_owned:
            return
        with LOCK:
            if self._path:
                with suppress(OSError):
                    self.change(lambda balance: setattr(balance, "ended", True))
                # Workers that are left still have to learn of a stop, and to settle their calls.
                if not self._balance.stopped and not self._balance.holds:
                    self._remove()
                    self._path = ""
            self._balance.ended = True

    def _apply(self, action: Callable[[Balance], T]) -> T:
        while self._entries:
            self._entries[0].add_to(self._balance)
            self._entries.popleft()
        return action(self._balance)

    def _change_file(self, action: Callable[[Balance], T]) -> T:
        import sqlite3

        address = f"{Path(self._path).as_uri()}?mode=rw"
        try:
            with closing(
                sqlite3.connect(address, timeout=_LOCK_SECONDS, isolation_level=None, uri=True)
            ) as file:
                file.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE")
                (stored,) = file.execute("SELECT balance FROM account").fetchone()
                self._balance = msgpack.decode(stored, type=Balance)
                result = self._apply(action)
                if (changed := msgpack.encode(self._balance)) != stored:
                    file.execute("UPDATE account SET balance = ?", [changed])
                file.execute("COMMIT")
                return result
        except sqlite3.Error as error:
            if os.path.exists(self._path):
                raise OSError(f"{self._path}: {error}") from None
        self._path = ""
        self._balance.ended |= not self.is_owned  # its owner removed the file when it ended
        return self._apply(action)


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        Path(path).unlink(missing_ok=True)
