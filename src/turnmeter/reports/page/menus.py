"""The live page's filter menus: one for each dimension in which the calls have several labels."""

from collections import Counter
from typing import Final

from msgspec import Struct

from turnmeter.query.dimensions import DIMENSIONS, OF_CALLS, PERIODS
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill

MOST_LABELS: Final = 200


class Menu(Struct):
    dimension: str
    labels: list[str]  # the costliest first, or of a period the latest
    is_common: bool  # --help lists its filter; the page folds the other menus away


class Menus(Struct):
    menus: list[Menu]


def menus(store: Store, scope: Scope) -> Menus:
    samples = bill(store, scope, OF_CALLS).samples
    found = []
    for name in OF_CALLS:
        costs = Counter[str]()
        for sample in samples:
            costs[sample.labels[name]] += sample.cost.amount
        labels = sorted(costs, reverse=True) if name in PERIODS else [x for x, _ in costs.most_common()]
        if len(labels) > 1:
            found.append(Menu(name, labels[:MOST_LABELS], bool(DIMENSIONS[name].help)))
    return Menus(found)
