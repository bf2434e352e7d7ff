"""Decides when the history is pruned, cleared, compacted or started afresh, by the rules of the replay."""

from typing import Final

from turnmeter.agent.transcript.api import Api
from turnmeter.agent.transcript.content import Content
from turnmeter.agent.transcript.history import History
from turnmeter.agent.transcript.messages import THINKING
from turnmeter.agent.transcript.prefix import warn
from turnmeter.capture import recorder
from turnmeter.errors import TurnmeterError

_REGROWTH: Final = 1.1  # a context that is still large after a compaction must grow before the next
_BYTES_PER_TOKEN: Final = 8  # generously, for the text in a request that is near its limit in bytes


class ContextPolicy:
    def __init__(self, api: Api, history: History, content: Content) -> None:
        self._api, self._policy, self._history, self._content = api, api.policy, history, content
        self._cleared, self._pruned = content.text("[Result cleared.]"), content.text("[Image removed.]")
        self._images = self._prompts = 0  # since the last pruning, and the last fresh start
        self._least_to_compact: float | None = 0  # None until the size after a compaction is known
        self.last_sent: float | None = None

    @property
    def is_bound(self) -> bool:
        """Whether the provider would refuse this history after an edit."""
        parts = self._history.parts() if self._api.rules.refuses_edits else ()
        return any(part.block.get("type") in THINKING for part in parts)

    def count_images(self, count: int) -> None:
        self._images += count

    def restarts(self) -> bool:
        """Counts a prompt, and says whether it begins a fresh history."""
        after, every = self._policy.restart_after, self._policy.restart_every
        self._prompts += 1
        was_idle = after and self.last_sent is not None and recorder.now() - self.last_sent > after
        if was_idle or (every and self._prompts > every):
            self._prompts = 1
            return True
        return False

    def edit(self) -> None:
        policy, history = self._policy, self._history
        if not self._api.clears and history.entries[-1].is_read:
            if policy.keep_images is not None and self._images > policy.prune_every:
                self._images = 1
                history.prune_images(policy.keep_images, self._pruned)
            if policy.clear_at and history.size > policy.clear_at:
                history.clear_results(policy.clear_keep, policy.clear_at_least, self._cleared)
        self._mind_limits()

    def wants_summary(self) -> bool:
        """Where the server does not compact, the model is asked for a summary."""
        history, threshold = self._history, self._policy.compact_at
        if not threshold or self._api.compacts or not history.seen or not history.entries[-1].is_read:
            return False
        if self._least_to_compact is None:
            self._least_to_compact = _REGROWTH * history.size
        return history.entries[-1].kind != "reply" and history.size > max(threshold, self._least_to_compact)

    def summarised(self, succeeded: bool) -> None:
        self._least_to_compact = None
        if not succeeded:
            warn("The model gave no summary, so the history stays as it is for now.")

    def _mind_limits(self) -> None:
        """Half of the images go at once, so that the cache is not lost again on the next step."""
        history = self._history
        while broken := self._content.broken_limits(self._text_bytes()):
            if self.is_bound:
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
