"""What a replay cannot know, and so assumes: in the usual case, a kind one and a harsh one."""

from typing import Literal, NamedTuple

from turnmeter.engine.cache.compactions import CompactionStats
from turnmeter.policy.settings import Policy


class Assumptions(NamedTuple):
    compaction: CompactionStats = CompactionStats()
    rereading: Literal["none", "typical", "heavy"] = "typical"
    summary_factor: float = 1  # on the typical summary and what is kept
    digest_share: float = 0.25  # of what a script or a subagent reads, the part that it hands back
    still_missed: float = 0.0  # of the returns that a longer lifetime rescues, the part that misses anyway
    blind: bool = False  # ignore what the provider's counts showed
    brief: int = 400  # the tokens of a subagent's task, or of a script
    fetch_factor: float = 1  # on the measured rates at which removed text is needed again


class Stated(NamedTuple):
    """What the user knows of their agent, in place of what is assumed."""

    summary: int | None = None
    reread: int | None = None
    digest: float | None = None
    brief: int | None = None
    fetches: float | None = None

    def over(self, assumed: Assumptions) -> Assumptions:
        return assumed._replace(
            compaction=self._rereading(self._summary(assumed), assumed),
            digest_share=assumed.digest_share if self.digest is None else self.digest,
            brief=assumed.brief if self.brief is None else self.brief,
            fetch_factor=assumed.fetch_factor if self.fetches is None else self.fetches,
        )

    def _summary(self, assumed: Assumptions) -> CompactionStats:
        typical = assumed.compaction
        if self.summary is not None:
            return typical._replace(summary=self.summary, kept=self.summary)
        if typical.measured_on:
            return typical
        factor = assumed.summary_factor  # the user's own agent may be nothing like a coding agent
        return typical._replace(summary=round(typical.summary * factor), kept=round(typical.kept * factor))

    def _rereading(self, typical: CompactionStats, assumed: Assumptions) -> CompactionStats:
        if self.reread is not None:
            calls = max(1, typical.reread_calls) if self.reread else 0
            return typical._replace(reread_tokens=self.reread, reread_calls=calls)
        if assumed.rereading == "typical":
            return typical
        tokens, calls = heavy_rereading(typical) if assumed.rereading == "heavy" else (0, 0)
        return typical._replace(reread_tokens=tokens, reread_calls=calls)


def heavy_rereading(typical: CompactionStats) -> tuple[int, int]:
    """Tokens and calls: twice the typical, and never little."""
    return max(30_000, 2 * typical.reread_tokens), max(8, 2 * typical.reread_calls)


def extremes_for(policy: Policy) -> list[Assumptions]:
    """The kind and the harsh case, where they differ from the usual one for this policy."""
    return [case for case in kind_and_harsh(policy) if case != Assumptions()]


def kind_and_harsh(policy: Policy) -> tuple[Assumptions, Assumptions]:
    kind = harsh = Assumptions()
    if policy.compact_at or policy.restart_after or policy.restart_every:
        kind = kind._replace(rereading="none", summary_factor=0.1)
        harsh = harsh._replace(rereading="heavy", summary_factor=2)
    if policy.delegate_reading or policy.programmatic:
        kind = kind._replace(digest_share=0.1)
        harsh = harsh._replace(digest_share=0.5)
    if policy.ttl or policy.keep_alive:
        harsh = harsh._replace(still_missed=0.25)
    if policy.trim or policy.shorten_results or policy.tool_output_limit:
        kind = kind._replace(fetch_factor=0)
        harsh = harsh._replace(fetch_factor=1.5)
    return kind, harsh
