"""What a replay adds up."""

from msgspec import Struct
from msgspec.structs import astuple

from turnmeter.model.cost import Money


class Bill(Struct, gc=False):
    cost: Money = 0
    calls: int = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    output_cost: Money = 0
    unpriced_tokens: int = 0
    compactions: int = 0
    restarts: int = 0
    seconds_waited: float = 0
    tokens_lost: int = 0  # context that the model no longer sees
    keep_alive_calls: int = 0
    rejected_calls: int = 0  # they would break an image limit
    trims: int = 0
    tokens_set_aside: int = 0  # context that the model can fetch back
    fetches: int = 0  # extra calls that do so
    tokens_fetched: int = 0

    def add(self, other: "Bill", sign: int = 1) -> None:
        for name, count in zip(self.__struct_fields__, astuple(other), strict=True):
            if count:
                setattr(self, name, getattr(self, name) + sign * count)
