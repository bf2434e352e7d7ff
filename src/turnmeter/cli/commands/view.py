import threading
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path

import click
from msgspec import Struct
from msgspec.structs import replace

from turnmeter.cli.options.common import input_options
from turnmeter.cli.options.sharing import FILE, anonymize_option, anonymized, created, spare_inputs
from turnmeter.cli.output import notice
from turnmeter.clients.in_force import in_force_for
from turnmeter.errors import TurnmeterError
from turnmeter.policy.settings import OPTIONS
from turnmeter.query.dimensions import OF_CALLS
from turnmeter.query.selection import Scope, Selection, period_named
from turnmeter.render.web import document
from turnmeter.reports.page.file import all_sections
from turnmeter.reports.page.results import About, Section, Setting
from turnmeter.reports.page.sections import Page
from turnmeter.store.inputs import Inputs


@click.command("view")
@click.option("-o", "--output", "target", type=FILE, help="Write the page as one file that works offline.")
@anonymize_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1.  [default: a free one]")
@click.option("--no-open", is_flag=True, help="Print the address, and start no browser.")
@input_options
def command(
    inputs: Inputs, scope: Scope, target: Path | None, secret: str | None, port: int, no_open: bool
) -> None:
    """A flame graph of the bill, and more, in the browser.

    \b
      turnmeter view
      turnmeter view --since 7d --anonymize -o week.html
    """
    about = About(
        live=not target,
        demo=inputs.demo,
        anonymous=bool(secret),
        # Any local user can fetch the live document, so it names nothing.
        filters=_described(scope.selection, hide=bool(secret) or not target),
        dimensions=OF_CALLS,
        settings={name: Setting(option.metavar, option.help) for name, option in OPTIONS.items()},
    )
    if not target:
        return _serve(inputs, scope, secret, about, port, no_open)
    spare_inputs(target, inputs)
    with inputs.store() as store:
        page = document(
            about, all_sections(Page(*anonymized(store, scope, secret), partial(in_force_for, inputs)))
        )
    with created(target) as file:
        file.write(page)
    return notice(f"Wrote {target} ({len(page) / 1e6:.1f} MB).")


def _serve(inputs: Inputs, scope: Scope, secret: str | None, about: About, port: int, no_open: bool) -> None:
    import webbrowser

    from turnmeter.render.web.server import PageServer

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        # The user's ledger is opened for each answer: while it is open, no other process can add to it.
        kept = stack.enter_context(inputs.store()) if inputs.paths or inputs.demo else None
        if not kept:
            with inputs.store():
                pass  # the first reading may be long, and shows its progress here

        def answer(asked: Mapping[str, str]) -> Section[Struct]:
            with nullcontext(kept) if kept else inputs.store() as store:
                store, whole = anonymized(store, scope, secret)
                narrowed = replace(whole, selection=_narrowed(whole.selection, asked))
                return Page(store, narrowed, partial(in_force_for, inputs), asked).section(
                    asked.get("section", "")
                )

        server = PageServer(document(about, {}), answer, port)

        def announce() -> None:
            click.echo(server.address)
            notice("Keep this address to yourself. Press Ctrl+C to stop.")
            if not no_open:  # a browser in the terminal does not return until it is closed
                doorway = stack.enter_context(server.doorway()).absolute().as_uri()
                threading.Thread(target=webbrowser.open, args=[doorway], daemon=True).start()

        server.run(announce)


def _narrowed(selection: Selection, asked: Mapping[str, str]) -> Selection:
    """A filter that is set in the page takes the place of the command's."""
    selection = selection.where(**{name: asked[name] for name in OF_CALLS if asked.get(name)})
    if since := asked.get("since"):
        selection = replace(selection, since=period_named(since, selection.zone)[0])
    if until := asked.get("until"):
        selection = replace(selection, until=period_named(until, selection.zone)[1])
    if selection.since and selection.until and selection.since >= selection.until:
        raise TurnmeterError("The period ends before it starts.")
    return selection


def _described(selection: Selection, hide: bool) -> dict[str, str]:
    ends = {"since": selection.since, "until": selection.until and selection.until - 1}
    days = {name: selection.local(time).date().isoformat() for name, time in ends.items() if time}
    if hide:  # a tag's key is a name too
        return days | {name.partition(":")[0]: "filtered" for name in selection.filters}
    return days | {name: ", ".join(names) for name, names in selection.filters.items()}
