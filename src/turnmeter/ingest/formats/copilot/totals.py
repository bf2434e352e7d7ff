"""The totals that Copilot CLI logs when it exits. They bill what the calls of that run do not show."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from turnmeter.ingest.calls import flag_gaps, identify, uncached
from turnmeter.ingest.formats.copilot.records import Credits, Metrics, Usage, call_of, with_model
from turnmeter.model.thread import Call, Flag, Setup
from turnmeter.providers.blocks import call_key


class Counts(NamedTuple):
    prompt: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    nano_credits: int = 0
    requests: int = 0

    def tokens(self) -> tuple[int, ...]:
        return self.prompt, self.cache_write, self.cache_read, self.output

    def minus(self, other: "Counts") -> "Counts":
        return Counts(*(own - theirs for own, theirs in zip(self, other, strict=True)))


Totals = dict[str, Counts]  # by model


def totals_of(metrics: dict[str, Metrics]) -> Totals:
    return {
        model: Counts(
            entry.usage.input_tokens or 0,
            entry.usage.cache_write_tokens or 0,
            entry.usage.cache_read_tokens or 0,
            entry.usage.output_tokens or 0,
            int(entry.total_nano_aiu or 0),
            entry.requests.count,
        )
        for model, entry in metrics.items()
    }


class Exit(NamedTuple):
    """The end of one run of the client, with the totals then and at the exit before."""

    id: str
    time: float | None
    setup: Setup
    before: Totals
    after: Totals
    answered: Counter[str]  # the output that the run's answers themselves state, by model

    def unexplained(self, calls: list[Call]) -> list[Call]:
        """One row for each model that was billed for more than the run's calls show.

        The calls that the rows complete are no longer marked as lacking usage.
        """
        logged: Counter[str] = Counter()
        for call in calls:
            logged[call.setup.model] += call.output
        spent = self._spent(logged.total())
        output = _unexplained_output(spent, logged)
        if _output_by_model(spent).total() >= logged.total():
            for call in calls:
                if call.flags & Flag.NO_USAGE:
                    call.flags &= ~Flag.NO_USAGE
                    if not logged <= _output_by_model(spent):
                        call.output = 0  # it is in the total of a model that the log does not name for it
        if sum(call.prompt for call in calls) >= sum(counts.prompt for counts in spent.values()) > 0:
            return []
        rows = [self._row(model, counts, output[model], calls) for model, counts in spent.items()]
        return [row for row in rows if row.prompt or row.output]

    def requests(self) -> int:
        """How many calls the totals cover."""
        return sum(counts.requests for counts in self._spent(self.answered.total()).values())

    def format_1_keys(self) -> Iterator[int]:
        """The keys of the rows that were stored when no call's own usage was read."""
        spent = self._spent(self.answered.total())
        output = _unexplained_output(spent, self.answered)
        for model, counts in spent.items():
            cached = counts.cache_write + counts.cache_read
            row = Call(None, self.setup, uncached(counts.prompt, cached) + cached, output=output[model])
            yield from identify(row, f"{self.id}:{model}").keys

    def _spent(self, logged_output: int) -> Totals:
        """Some versions count on after a resume, and others start again from zero."""
        if not self.before.keys() <= self.after.keys():
            return self.after
        growth = {
            model: counts.minus(self.before.get(model, Counts())) for model, counts in self.after.items()
        }
        never_fell = all(min(counts.tokens()) >= 0 for counts in growth.values())
        counted_on = never_fell and _output_by_model(growth).total() >= logged_output
        return growth if counted_on else self.after

    def _row(self, model: str, spent: Counts, output: int, calls: list[Call]) -> Call:
        shown = [call for call in calls if call.setup.model == model and call.prompt]
        usage = Usage(
            max(spent.prompt - sum(call.prompt for call in shown), 0),
            max(spent.cache_write - sum(call.cache_write for call in shown), 0),
            max(spent.cache_read - sum(call.cache_read for call in shown), 0),
            output,
        )
        if not any(call.setup.model == model and (call.prompt or call.output) for call in calls):
            usage.copilot_usage = Credits(spent.nano_credits)  # only then is the row all that they paid for
        row = flag_gaps(call_of(usage, self.time, with_model(self.setup, model)))
        row.purpose = "session total"
        row.flags |= Flag.PART | Flag.SUMMED
        row.keys = row.seeks = (call_key(f"{self.id}:{model}", 0),)
        return row


def _output_by_model(totals: Totals) -> Counter[str]:
    return Counter({model: counts.output for model, counts in totals.items()})


def _unexplained_output(spent: Totals, logged: Counter[str]) -> Counter[str]:
    output = _output_by_model(spent)
    if output.total() < logged.total():  # the totals miss some calls
        return Counter()
    return output - logged if logged <= output else output  # older logs do not name a subagent's model
