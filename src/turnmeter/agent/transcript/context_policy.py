"""Applies the levers' decisions to a transcript's history: pruning, clearing, compacting and restarting."""

from typing import Final

from msgspec import Struct

from turnmeter.agent.transcript.api import Api
from turnmeter.agent.transcript.content import Content
from turnmeter.agent.transcript.history import History
from turnmeter.agent.transcript.messages import THINKING
from turnmeter.agent.transcript.prefix import warn
from turnmeter.capture import recorder
from turnmeter.errors import TurnmeterError
from turnmeter.policy import clearing, pruning
from turnmeter.policy.compacting import is_compaction_due
from turnmeter.policy.restarting import is_restart_due

_BYTES_PER_TOKEN: Final = 8  # generously, for the text in a request that is near its limit in bytes


class Counters(Struct):
    """What decides when the next edit is due."""

    images: int = 0  # since the last pruning
    prompts: int = 0  # since the last fresh start
    size_after_summary: int | None = 0  # None until the next request shows it
    last_sent: float | None = None


class ContextPolicy:
    def __init__(self, api: Api, history: History, content: Content) -> None:
        self._api = api
        self._policy = api.policy
        self._history = history
        self._content = content
        self._cleared = content.text(clearing.PLACEHOLDER)
        self._pruned = content.text(pruning.PLACEHOLDER)
        self.counters = Counters()

    @property
    def refuses_edits(self) -> bool:
        """Whether the provider would refuse this history after an edit."""
        parts = self._history.parts() if self._api.rules.refuses_edits else ()
        return any(part.block.get("type") in THINKING for part in parts)

    def count_images(self, count: int) -> None:
        self.counters.images += count

    def restarts(self) -> bool:
        """Counts a prompt, and says whether it begins a fresh history."""
        idle_seconds = 0 if self.counters.last_sent is None else recorder.now() - self.counters.last_sent
        is_due = is_restart_due(self.counters.prompts, idle_seconds, self._policy)
        self.counters.prompts = 1 if is_due else self.counters.prompts + 1
        return is_due

    def edit(self) -> None:
        policy, history = self._policy, self._history
        if not self._api.clears and history.entries[-1].is_read:
            if pruning.is_pruning_due(self.counters.images, policy):
                self.counters.images = 1
                history.prune_images(policy.keep_images or 0, self._pruned)
            if policy.clear_at:
                edits = clearing.clear_results(
                    history.results(), history.size, history.unread_results(), policy
                )
                history.clear_results(edits, self._cleared)
        self._enforce_limits()

    def wants_summary(self) -> bool:
        """Where the server does not compact, the model is asked for a summary."""
        history = self._history
        last = history.entries[-1]
        if self._api.compacts or not history.seen or not last.is_read:
            return False
        if self.counters.size_after_summary is None:
            self.counters.size_after_summary = history.size
        return last.kind != "reply" and is_compaction_due(
            history.size, self.counters.size_after_summary, self._policy
        )

    def summarised(self, succeeded: bool) -> None:
        self.counters.size_after_summary = None
        if not succeeded:
            warn("The model gave no summary, so the history stays as it is for now.")

    def _enforce_limits(self) -> None:
        """Half of the images go at once, so that the cache is not lost again on the next step."""
        history = self._history
        while broken := self._content.broken_limits(self._text_bytes()):
            if self.refuses_edits:
                raise TurnmeterError(
                    f"the provider would refuse {broken[0]}, and {self._api.setup.model} refuses an edited "
                    "history: send smaller images, or set compact_at"
                )
            dropped = history.prune_images(len(history.images()) // 2, self._pruned)
            if not dropped:
                raise TurnmeterError(f"the provider would refuse {broken[0]}: send fewer or smaller images")
            warn(f"The oldest {dropped:,} images were dropped, as the provider would refuse {broken[0]}.")

    def _text_bytes(self) -> int:
        return _BYTES_PER_TOKEN * max(
            0, self._history.size - sum(x.image_tokens for x in self._history.images())
        )
