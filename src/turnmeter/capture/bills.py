"""What an ended request adds to the balance of each attempt that it belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from turnmeter.capture import estimates
from turnmeter.capture.account import Balance
from turnmeter.capture.estimates import Parameters
from turnmeter.model.cost import Money
from turnmeter.model.thread import Call, Flag
from turnmeter.providers.exchange import Exchange
from turnmeter.rules.prices.lookup import Prices


class Unmeasured(NamedTuple):
    """What is known of a request whose usage is missing, or covers only part of its answer."""

    call: Call
    parameters: Parameters
    prompt: int  # estimated tokens
    arrived: int  # estimated tokens of the answer, as far as it came
    is_whole: bool
    was_streaming: bool

    @classmethod
    def of(
        cls, exchange: Exchange, parameters: Parameters, body: bytes, was_streaming: bool = False
    ) -> "Unmeasured | None":
        call = exchange.calls[-1]
        if not call.flags & (Flag.NO_USAGE | Flag.OUTPUT_AT_LEAST):
            return None
        prompt = call.prompt or estimates.prompt_tokens(exchange) or estimates.text_tokens(body, call.setup)
        arrived = estimates.block_tokens(exchange.output, call.setup)
        # Without usage, nothing shows how long a model thought, unless the request set no effort.
        is_whole = bool(exchange.output) and not call.error and not call.setup.effort
        return cls(call, parameters, prompt, arrived, is_whole, was_streaming)

    def estimate(self, prices: Prices, longest_answer: int = 0) -> Money:
        """Of the part that is not measured."""
        call = self.call
        rates = prices.rates(self.parameters.priced(call.setup), call.time, self.prompt)
        output = self.arrived * self.parameters.answers()
        if not self.is_whole:
            output = max(output, estimates.lost_output(self.parameters, longest_answer, self.was_streaming))
        prompt_cost = 0 if call.prompt else self.prompt * estimates.uncached_rate(call, rates)
        return prompt_cost + max(0, output - call.output) * rates.output


class Bill(Struct, gc=False):
    """It is priced only when it is added."""

    calls: Sequence[Call] = ()
    unmeasured: Sequence[Unmeasured] = ()
    hold: str = ""  # the reservation that it replaces
    orders: str = ""  # the id under which its answer can be fetched later
    fetches: str = ""  # the order whose estimate it replaces
    prices: Prices | None = None

    def add_to(self, balance: Balance) -> None:
        prices = self.prices or estimates.current_prices()
        if self.fetches:
            if self.fetches not in balance.orders:  # it was paid for elsewhere, or fetched before
                return
            estimate, calls = balance.orders.pop(self.fetches)
            balance.estimated -= estimate
            balance.unmeasured_calls -= calls
        before = balance.spent
        self._add_measured(balance, prices)
        estimate = sum(part.estimate(prices, balance.longest_answer) for part in self.unmeasured)
        balance.estimated += estimate
        balance.unmeasured_calls += len(self.unmeasured)
        if self.orders:
            balance.orders[self.orders] = estimate, len(self.unmeasured)
        if hold := balance.holds.pop(self.hold, None):
            if not self.calls:  # its answer could not be read
                balance.estimated += hold.amount
                balance.unmeasured_calls += 1
            elif balance.spent - before > hold.amount:
                balance.largest_excess += balance.spent - before - hold.amount

    def _add_measured(self, balance: Balance, prices: Prices) -> None:
        for call in self.calls:
            rates = prices.of(call)
            balance.cost += rates.cost(call)
            balance.calls += not (call.flags & Flag.PART or self.fetches)
            if not call.flags & Flag.OUTPUT_AT_LEAST:
                balance.longest_answer = max(balance.longest_answer, call.output)
            if rates.missing and (tokens := rates.unpriced_tokens(call)):
                balance.unpriced_tokens += tokens
                balance.unpriced_model = call.setup.model
