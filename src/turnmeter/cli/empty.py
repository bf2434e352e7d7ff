"""What a command says in place of a verdict when it has no calls: a mistyped filter is no clean bill."""

from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.render.terminal import text


def why_empty(store: Store, scope: Scope) -> str:
    """Blank if there are calls."""
    chosen = scope.selection
    if any(store.tallies(chosen)):
        return ""
    if chosen == Selection(zone=chosen.zone) or not any(store.tallies(Selection())):
        return text.paragraph("No calls. `turnmeter ledger sources` shows what was read.")
    groups = ",".join([*chosen.filters, *(["month"] if chosen.since or chosen.until else [])])
    command = "profile" if chosen.filtered.of_blocks else "report"
    return text.paragraph(
        f"No calls pass the filters. `turnmeter {command} --by {groups}` shows what there is."
    )
