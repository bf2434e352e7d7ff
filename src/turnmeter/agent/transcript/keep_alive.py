"""Keeps an idle cache entry alive, with calls that read it and produce nothing."""

import threading
from typing import Any, Final

from turnmeter.agent.transcript.api import Api, is_async
from turnmeter.agent.transcript.prefix import warn
from turnmeter.capture import recorder
from turnmeter.errors import TurnmeterError
from turnmeter.policy.keep_alive import next_renewal
from turnmeter.providers.wire import Json

_LOOK_SECONDS: Final = 5  # the clock is read again and again, since a sleeping computer stops timers


class KeepAlive:
    def __init__(self, api: Api, client: Any) -> None:
        if client is None or is_async(client):
            raise TurnmeterError(
                "keep_alive sends calls of its own: pass keep_warm_with=a client that is not async"
            )
        api.check_client(client)
        self._api = api
        self._client = client
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._renewal: Json | None = None
        self._used = self._renewed = 0.0

    def start(self, request: Json, sent: float) -> None:
        self.stop()
        self._renewal = self._api.renewal(request)
        self._used = self._renewed = sent
        self._stopped = threading.Event()
        threading.Thread(target=self._renew_until, args=(self._stopped,), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def renew_if_due(self) -> bool:
        """False once no more calls will be needed."""
        with self._lock:
            now, lifetime = recorder.now(), self._api.lifetime
            due = next_renewal(self._used, self._renewed, lifetime, self._api.policy)
            has_expired = now >= self._renewed + lifetime
            if due is None or has_expired or not self._renewal or self._stopped.is_set():
                return False
            if now >= due:
                self._api.create(self._client)(**self._renewal)
                self._renewed = now
            return True

    def _renew_until(self, stopped: threading.Event) -> None:
        try:
            while not stopped.wait(_LOOK_SECONDS) and self.renew_if_due():
                pass
        except Exception as error:
            warn(f"A keep-alive call failed ({type(error).__name__}), so the cache may expire.")
