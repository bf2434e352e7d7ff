"""One marked test as an attempt, whose budget is the test's limit."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Final

import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from turnmeter.capture import origin, recorder, workers
from turnmeter.capture.attempt import start_attempt
from turnmeter.capture.metering import meter
from turnmeter.capture.taps import Metered
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.query.selection import Scope, Selection
from turnmeter.render.terminal.check import exact_money
from turnmeter.reports.tasks.attempts import all_runs
from turnmeter.reports.tasks.breakdown import Parts, content_of
from turnmeter.settings import home
from turnmeter.store.inputs import Inputs
from turnmeter.testing.baseline import Baselines, Result
from turnmeter.testing.summary import draw_growth

_CLOCK_SLACK_SECONDS: Final = 2  # some file systems keep times no more finely


def _arguments(max_usd: float | None = None, tags: Mapping[str, object] | None = None) -> tuple[Any, Any]:
    return max_usd, tags or {}


class MeteredTest:
    def __init__(self, name: str, marker: pytest.Mark, baselines: Baselines | None) -> None:
        self._baselines = baselines
        self._saved = baselines.earlier.get(name) if baselines else None
        self._started = time.time()
        self._objection = ""
        outer = origin.current().open_part()
        recorder.begin_new_file()  # so that a test's content is found without reading all the others'
        try:
            self._max_usd, tags = _arguments(*marker.args, **marker.kwargs)
            self._attempt = start_attempt(name, tags, self._max_usd, outer.attempts)
        except (TypeError, TurnmeterError) as error:
            reason = str(error).replace("budget_usd", "max_usd").replace("_arguments", "cost")
            raise pytest.fail.Exception(f"@pytest.mark.cost: {reason}", pytrace=False) from None
        self._origin = replace(outer, attempts=(*outer.attempts, self._attempt), outer=outer)
        workers.follow_workers()
        self._resume()

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._is_running:  # one shared fixture asks for another
            yield
            return
        self._pause()
        try:
            yield
        finally:
            self._resume()

    def objection(self) -> str:
        """Why a test that passed its own assertions fails by its cost. Empty if it does not."""
        if self._max_usd is not None or self._saved:
            self._objection = self._over_limit() or self._unmeasured() or self._over_baseline()
        return self._objection

    def finish(self, report: pytest.TestReport) -> dict[str, Any] | None:
        """The result, in a form that xdist can carry. A test that was skipped at once has none."""
        self._pause()
        account = self._attempt.account
        account.end()
        balance = account.balance()
        if report.skipped and not hasattr(report, "wasxfail"):
            if not balance.calls:
                return None
        else:
            self._attempt.outcome(report.passed, "over budget" if balance.stopped else "the test passes")
        is_saved = report.passed and self._baselines and self._baselines.target
        result = Result(
            dollars(balance.cost),
            self._content() if is_saved else {},
            calls=balance.calls,
            passed=report.passed,
            is_measured=not self._unmeasured(),
            max_usd=self._max_usd,
            baseline_usd=self._saved.cost_usd if self._saved else None,
        )
        return dict(to_builtins(result))

    def _resume(self) -> None:
        self._metered_everything = Metered.everything
        meter()
        self._leave = origin.enter_everywhere(self._origin)
        self._is_running = True

    def _pause(self) -> None:
        self._leave()
        Metered.everything = self._metered_everything
        self._is_running = False

    def _over_limit(self) -> str:
        balance = self._attempt.account.balance()
        if self._max_usd is not None and dollars(balance.cost) > self._max_usd:
            cost, limit = exact_money(dollars(balance.cost)), exact_money(self._max_usd)
            return self._with_content(f"The test cost {cost}, over its limit of {limit}.")
        return balance.stopped and f"A call was not sent: {balance.stopped}."

    def _unmeasured(self) -> str:
        balance = self._attempt.account.balance()
        if balance.unmeasured_calls or balance.holds:
            gap = f"calls that gave no usage, or only part: {balance.unmeasured_calls + len(balance.holds):,}"
        elif balance.unpriced_tokens:
            gap = f"'{balance.unpriced_model}' has no price; add its rates in settings.toml"
        elif not balance.calls and self._max_usd != 0:
            gap = "no model call was seen; max_usd=0 says that none is expected"
        else:
            return ""
        return f"The test's cost cannot be measured: {gap}."

    def _over_baseline(self) -> str:
        if not (self._saved and self._baselines):
            return ""
        cost, saved, tolerance = self._attempt.cost_usd, self._saved.cost_usd, self._baselines.tolerance
        if cost <= saved * (1 + tolerance + 1e-12):
            return ""
        excess = f"more than {tolerance:.0%} over its baseline of {exact_money(saved)}"
        return self._with_content(f"The test cost {exact_money(cost)}, {excess}.")

    def _with_content(self, message: str) -> str:
        before = self._saved.content if self._saved else None
        return f"{message}\n\n{draw_growth(before, self._content())}".strip()

    def _content(self) -> Parts:
        """From the recordings that were written during the test, by this process or by its workers."""
        paths = []
        for path in (home() / "recordings").glob("*.jsonl"):
            with suppress(OSError):
                if path.stat().st_mtime >= self._started - _CLOCK_SLACK_SECONDS:
                    paths.append(str(path))
        if not paths:
            return {}
        scope = Scope(Selection(), self._attempt.prices)
        with Inputs(tuple(paths)).store() as store:
            runs = [run.with_nested() for run in all_runs(store, scope) if run.attempt.id == self._attempt.id]
            return content_of(store, scope, runs)
