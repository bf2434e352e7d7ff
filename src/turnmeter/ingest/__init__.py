"""Turns logs, traces and sheets into threads."""
