"""Work on the coding agents themselves: editing their settings, and Claude Code's status line."""
