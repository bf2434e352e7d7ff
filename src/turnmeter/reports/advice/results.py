"""What `advise` returns."""

from typing import Literal

from msgspec import Struct

from turnmeter.policy.settings import Written
from turnmeter.reports.advice.options import ClientSetting, Loses, Threads
from turnmeter.reports.per_prompt import Side


class PlainSetting(Struct):
    key: str
    value: str | int | bool


class Advice(Struct, kw_only=True):
    """A change, priced on top of those before it."""

    change: str
    agent: str
    kind: str
    loses: Loses
    lossless: bool
    saving_usd: float
    range_usd: tuple[float, float]
    saving_share: float
    compactions: int
    restarts: int
    seconds_waited: float
    tokens_lost: int
    trims: int
    tokens_set_aside: int
    fetches: int
    extra_steps_to_erase: int | None
    policy: Written
    threads: Threads
    project: str | None  # None for all of the user's
    how: list[str]
    settings: list[ClientSetting]  # that --apply makes
    setting: PlainSetting | None  # the same, where that is one plain key


class Named(Struct):
    name: str
    times: int
    cost_usd: float


class Finding(Struct, kw_only=True):
    """A cost that no setting is sure to remove. It is no saving, and overlaps with the advice."""

    pattern: str
    finding: str
    agent: str
    kind: Literal["setup", "habit", "choice"]
    cost_usd: float
    cost_share: float | None
    times: int
    names: list[Named]  # the costliest first
    how: list[str]


class Effect(Struct):
    agent: str
    changes: list[str]
    applied_at: str
    before: Side
    after: Side
    cost_per_prompt_change: float | None
    interval: tuple[float, float] | None


class AdviceReport(Struct, kw_only=True):
    since: str | None = None  # the first day, where the period has one
    billed_usd: float
    saving_usd: float
    range_usd: tuple[float, float]
    unpriced_tokens: int
    advice: list[Advice]
    alternatives: list[Advice]  # in place of the plugin; they are in no total, and never applied
    findings: list[Finding]
    rules_of_thumb: list[str]
    policies: dict[str, Written]
    notes: list[str]
    applied: list[Effect] = []
