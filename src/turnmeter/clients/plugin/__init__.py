"""The plugin that cuts a coding agent's bill while it runs.

In Claude Code, the JavaScript in `shim/` passes events to `worker`, which applies the decisions of `policy`.
"""
