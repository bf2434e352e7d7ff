"""`python -m turnmeter`, which is also how Claude Code runs the status line."""

import gc
import sys


def main() -> None:
    if sys.argv[1:] in (["statusline"], ["statusline", "--json"]) and not sys.stdin.isatty():
        # It runs several times a second, and loading the command line's parser would take a quarter longer.
        gc.disable()
        from turnmeter.render.terminal.statusline import print_status_line

        print_status_line(as_json="--json" in sys.argv)
        gc.freeze()  # nothing need be collected on the way out
    else:
        from turnmeter import cli

        cli.main()


if __name__ == "__main__":
    main()
