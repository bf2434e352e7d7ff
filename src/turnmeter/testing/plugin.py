"""What pytest loads in every run. It imports the rest only for a test or an option that asks for it."""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turnmeter.testing.baseline import Baselines
    from turnmeter.testing.metered_test import MeteredTest

_COST = "turnmeter_cost"  # an attribute of a test's report, which xdist carries from its workers


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("turnmeter", "the cost of tests marked `cost`").addoption
    add("--cost-baseline", type=Path, metavar="FILE", help="Fail a test that costs more than this file says.")
    add("--cost-save-baseline", type=Path, metavar="FILE", help="Save the cost of each test that passes.")
    add(
        "--cost-tolerance",
        default="10%",
        metavar="SHARE",
        help="How much more a test may cost. Default: 10%%.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "cost(max_usd=None, tags=None): meter the test's model calls, and fail it if they cost more",
    )
    baselines = None
    if config.getoption("cost_baseline") or config.getoption("cost_save_baseline"):
        from turnmeter.testing.baseline import Baselines

        baselines = Baselines(config)
    config.pluginmanager.register(_Gate(baselines), "turnmeter-gate")


class _Gate:
    """A marked test is an attempt from its own fixtures to the end of its body."""

    def __init__(self, baselines: "Baselines | None") -> None:
        self._baselines = baselines
        self._running: MeteredTest | None = None
        self._costs: dict[str, dict[str, Any]] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if marker := item.get_closest_marker("cost"):
            from turnmeter.testing.metered_test import MeteredTest

            self._running = MeteredTest(item.nodeid, marker, self._baselines)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[object]"
    ) -> Generator[None, object, object]:
        if not self._running or fixturedef.scope == "function":
            return (yield)
        with self._running.paused():  # or a shared fixture would be charged to whichever test came first
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        yield
        if self._running and (objection := self._running.objection()):
            pytest.fail(objection, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._running and (call.when != "setup" or not report.passed):
            test, self._running = self._running, None
            setattr(report, _COST, test.finish(report))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if cost := getattr(report, _COST, None):
            self._costs[report.nodeid] = cost

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._baselines and not hasattr(session.config, "workerinput"):
            self._baselines.save(self._costs)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._costs:
            from turnmeter.testing.summary import draw_summary

            terminalreporter.write_sep("=", "cost")
            terminalreporter.write_line(draw_summary(self._costs))
        if self._baselines and self._baselines.saved:
            terminalreporter.write_line(self._baselines.saved)
