"""Stand-ins for the HTTP libraries' response bodies, which show an observer each chunk that is read.

A program may leave a stream unread while it makes another call. If that call has to wait for the stream's
reservation, the stream is read ahead into memory, or both would wait for ever.
"""

import asyncio
import threading
import time
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from queue import SimpleQueue
from typing import Any, Final, TypeAlias

from turnmeter.capture.budget import running_loop
from turnmeter.capture.observer import Observer

_Item: TypeAlias = bytes | Exception | None  # a chunk, or how the stream ended

_IDLE_SECONDS: Final = 0.1


class _Reader:
    """Whoever takes the turn from the list reads the stream. The program puts it back after each chunk."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.turn = [True]
        self._last_look: tuple[float | None, float] | None = None
        if observer.reservation:
            observer.reservation.read_ahead = self._read_ahead_if_idle

    def take_turn(self) -> bool:
        try:
            return self.turn.pop()  # which is atomic
        except IndexError:
            return False

    def _read_ahead_if_idle(self) -> None:
        progress, now = self.observer.last_chunk_time, time.monotonic()
        if not self._last_look or self._last_look[0] != progress:
            self._last_look = progress, now
        elif now - self._last_look[1] > _IDLE_SECONDS:
            self._read_ahead()

    def _read_ahead(self) -> None:
        raise NotImplementedError


class _SyncReader(_Reader):
    def __init__(self, observer: Observer, whole: Callable[[], Iterable[bytes]]) -> None:
        """`whole` gives the chunks, if the program has not begun to read them."""
        super().__init__(observer)
        self._whole = whole
        self._source: Iterator[bytes] | None = None
        self._ahead: SimpleQueue[_Item] = SimpleQueue()

    def chunks(self, source: Callable[[], Iterable[bytes]], keep: object = None) -> Iterator[bytes]:
        """`keep` is not collected while the chunks are read."""
        feed, turn = self.observer.feed, self.turn
        try:
            while self.take_turn():
                self._source = self._source or iter(source())
                if (chunk := next(self._source, None)) is None:
                    self._finish(None)
                    break
                feed(chunk)
                turn.append(True)
                yield chunk
            while isinstance(item := self._ahead.get(), bytes):
                yield item
        except BaseException as error:
            self._finish(None, error)
            raise
        self._ahead.put(None)  # for a second reading
        if item:
            raise item

    def _finish(self, item: _Item, error: BaseException | None = None) -> None:
        self.observer.end(error, is_complete=error is None)
        self._ahead.put(item)

    def _read_ahead(self) -> None:
        if self.take_turn():
            threading.Thread(target=self._read_all, daemon=True).start()

    def _read_all(self) -> None:
        try:
            for chunk in self._source or self._whole():
                self.observer.feed(chunk)
                self._ahead.put(chunk)
        except Exception as error:
            self._finish(error, error)
        else:
            self._finish(None)


class _AsyncReader(_Reader):
    def __init__(self, observer: Observer, body: AsyncIterable[bytes]) -> None:
        super().__init__(observer)
        self._source = aiter(body)
        self._loop = running_loop()
        self._ahead: asyncio.Queue[_Item] | None = None

    async def chunks(self, keep: object) -> AsyncIterator[bytes]:
        feed, item = self.observer.feed, None
        try:
            while self.take_turn() and (chunk := await anext(self._source, None)) is not None:
                feed(chunk)
                self.turn.append(True)
                yield chunk
            while self._ahead and isinstance(item := await self._ahead.get(), bytes):
                yield item
        except BaseException as error:
            self.observer.end(error)
            raise
        self.observer.end(is_complete=True)
        if isinstance(item, Exception):
            raise item

    def _read_ahead(self) -> None:
        if self._loop and self.turn:
            with suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(self._begin_reading)

    def _begin_reading(self) -> None:
        if self.take_turn():
            self._ahead = asyncio.Queue()
            self._reading = asyncio.create_task(self._read_all(self._ahead))

    async def _read_all(self, ahead: "asyncio.Queue[_Item]") -> None:
        try:
            async for chunk in observed(self._source, self.observer):
                ahead.put_nowait(chunk)
        except Exception as error:
            ahead.put_nowait(error)
        ahead.put_nowait(None)


async def observed(chunks: AsyncIterable[bytes], observer: Observer) -> AsyncIterator[bytes]:
    try:
        async for chunk in chunks:
            observer.feed(chunk)
            yield chunk
    except BaseException as error:
        observer.end(error)
        raise
    observer.end(is_complete=True)


class _Body:
    """One that is dropped unread is recorded when it is collected."""

    _body: Any
    _observer: Observer
    _reader: Any

    def __init__(self, body: Any, observer: Observer, reader: _Reader | None = None) -> None:
        vars(self).update(_body=body, _observer=observer, _reader=reader)
        weakref.finalize(self, observer.end)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._body, name, value)

    def close(self) -> None:
        self._observer.end()
        self._body.close()


class HttpxBody(_Body):
    def __init__(self, body: Any, observer: Observer) -> None:
        super().__init__(body, observer, _SyncReader(observer, body.__iter__))

    def __iter__(self) -> Iterator[bytes]:
        chunks: Iterator[bytes] = self._reader.chunks(self._body.__iter__, self)
        return chunks


class AsyncHttpxBody(_Body):
    def __init__(self, body: Any, observer: Observer) -> None:
        super().__init__(body, observer, _AsyncReader(observer, body))

    def __aiter__(self) -> AsyncIterator[bytes]:
        chunks: AsyncIterator[bytes] = self._reader.chunks(self)
        return chunks

    async def aclose(self) -> None:
        self._observer.end()
        await self._body.aclose()


class Urllib3Body(_Body):
    _reader: _SyncReader

    def __init__(self, body: Any, observer: Observer, decodes: bool) -> None:
        """`decodes` is whether its library undoes the content encoding as it reads."""
        super().__init__(body, observer, _SyncReader(observer, partial(body.stream, decode_content=decodes)))

    def __enter__(self) -> "Urllib3Body":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[bytes]:
        return self._reader.chunks(self._body.__iter__, self)

    def readinto(self, buffer: bytearray) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._reader.chunks(partial(self._body.stream, *args, **kwargs), self)

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        if not self._reader.take_turn():
            if "_read_ahead" not in vars(self):
                vars(self)["_read_ahead"] = BytesIO(b"".join(self.stream()))
            return bytes(self._read_ahead.read(amt))
        try:
            chunk: bytes = self._body.read(amt, *args, **kwargs)
            self._observer.feed(chunk)
        except BaseException as error:
            self._observer.end(error)
            raise
        finally:
            self._reader.turn.append(True)
        if self._body.closed:
            self._observer.end(is_complete=True)
        return chunk


class AiohttpBody(_Body):
    def __getattr__(self, name: str) -> Any:
        member = getattr(self._body, name)
        if name in ("iter_any", "iter_chunked"):
            return lambda *args: self._observed(member(*args))
        return partial(self._read, member) if name in ("read", "readany", "readline") else member

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._observed(self._body)

    def _observed(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        return _AsyncReader(self._observer, chunks).chunks(keep=self)

    async def _read(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> bytes:
        try:
            chunk: bytes = await read(*args, **kwargs)
        except BaseException as error:
            self._observer.end(error)
            raise
        self._observer.feed(chunk)
        if self._body.at_eof():
            self._observer.end(is_complete=True)
        return chunk
