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
    filters = {
        "agent": chosen.agents,
        "project": chosen.projects,
        "model": chosen.models,
        "session": chosen.sessions,
        "month": chosen.since or chosen.until,
    }
    groups = ",".join(name for name, given in filters.items() if given)
    return text.paragraph(f"No calls pass the filters. `turnmeter report --by {groups}` shows what there is.")
