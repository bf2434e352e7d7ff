"""Finds in logs' text what a model went on to quote, and so would have had to fetch back after a cut."""

import json
import re
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple
from unittest.mock import patch

from msgspec.structs import replace

from turnmeter.engine.replay.fetching import FIRST_FETCH_ID
from turnmeter.model.thread import Kind, Trait
from turnmeter.policy.decision import Edit, Item
from turnmeter.policy.shortening import shortened
from turnmeter.policy.trimming import LONGEST_KEPT_ARGUMENT
from turnmeter.providers import blocks

SHORTEST_NAME = 6
SHORTEST_LINE = 20
WORD = re.compile(r"\w{6,}")
# What tells a name from a word of prose: an underscore, a capital inside, or digits beside letters.
NAME_MARK = re.compile(r"[^_]_+[^_]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")
FILE_NAME = re.compile(
    r"(?<=[/\\])[\w.-]{2,100}\.[a-z]{1,5}\b|(?<![\w./\\-])[\w-]{2,100}\.(?:go|py|[jt]sx?|md|json)\b"
)
LINE_PREFIX = re.compile(r"\s*(?:\d+[→\t:-]|[^\s:]+:\d+:|[+-])?\s*")  # from Read, grep or a diff


@contextmanager
def texts_read():
    """Collects the content of every block that is made meanwhile, by its fingerprint."""
    texts, fingerprint = {}, blocks.fingerprint

    def noting(content, *seed):
        key = fingerprint(content, *seed)
        texts[key] = bytes(content)
        return key

    with patch.object(blocks, "fingerprint", noting):
        yield texts


def strings_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for part in value for text in strings_in(part)]
    if isinstance(value, str) and value.startswith('{"'):  # arguments that were logged as JSON text
        return strings_in(decoded(value)) if not isinstance(decoded(value), str) else [value]
    return [value] if isinstance(value, str) else []


def decoded(text):
    try:
        return json.loads(text)
    except ValueError:
        return text if isinstance(text, str) else text.decode(errors="replace")


def terms_in(text):
    """The file names, other names and lines that could be quoted from a text."""
    names = {word for word in set(WORD.findall(text)) if NAME_MARK.search(word)}
    names.update(name for name in FILE_NAME.findall(text) if len(name) >= SHORTEST_NAME)
    lines = (line[LINE_PREFIX.match(line).end() :].rstrip() for line in text.split("\n"))
    return frozenset(names.union(line for line in lines if len(line) >= SHORTEST_LINE))


class Texts:
    """The text of blocks, and the terms in it."""

    def __init__(self, contents):
        self._contents = contents
        self._terms = {}

    def strings(self, block):
        return [] if block.image else strings_in(decoded(self._contents.get(block.fingerprint, b'""')))

    def terms(self, block):
        if block.fingerprint not in self._terms:
            self._terms[block.fingerprint] = terms_in("\n".join(self.strings(block)))
        return self._terms[block.fingerprint]

    def terms_left(self, edit, cut):
        """What the model can still see of an item after a cut."""
        block = edit.item.block
        if cut == "trimmed" and (block.kind is not Kind.TOOL_CALL or not edit.tokens):
            return frozenset()
        key = block.fingerprint, cut, edit.tokens
        if key not in self._terms:
            self._terms[key] = terms_in(self._text_left(edit, cut))
        return self._terms[key]

    def _text_left(self, edit, cut):
        strings = self.strings(edit.item.block)
        if cut == "trimmed":
            return "\n".join(text for text in strings if len(text) <= LONGEST_KEPT_ARGUMENT)
        text = "\n".join(strings)
        if cut == "shortened":
            return shortened(text, edit, where="?" * 150)
        half = len(text) * edit.tokens // edit.item.tokens // 2
        return f"{text[:half]}\n{text[len(text) - half :]}"


class Fetch(NamedTuple):
    edit: Edit
    cut: str
    tokens: int
    call: int  # that needs it
    waited: int  # calls since the cut


class QuotingFetcher:
    """Fetches an item back, whole, before any answer that quotes what stood only in a removed part of it."""

    def __init__(self, context, thread, texts):
        self._context = context
        self._texts = texts
        self._shown = {}  # the terms of each item in the context, by its id
        self._counts = Counter()  # of the items that show each term
        self._aside = {}  # by term, the latest cut that removed it
        self._ids = count(FIRST_FETCH_ID)
        self._answers = defaultdict(set)  # the terms in each call's answer, by the call's index
        for block in thread.blocks:
            if block.traits & Trait.GENERATED:
                self._answers[block.enters - 1] |= texts.terms(block)
        self._calls = iter([index for index, call in enumerate(thread.calls) if call.is_step])
        self._compactions = [event.before_call for event in thread.compactions]
        self._call = -1
        self.cuts = []  # each edit, with its kind and its call
        self.fetches = []
        self.terms_left = {}  # by item, for a cut that another tool made

    def observe(self, step):
        """Follows the context to the next step."""
        previous, self._call = self._call, next(self._calls)
        if any(previous < call <= self._call for call in self._compactions):
            self._aside.clear()  # the real model had lost these too
        items = self._context.items
        if step.dropped or len(items) < len(self._shown):
            for gone in self._shown.keys() - items.keys():
                self._counts.subtract(self._shown.pop(gone))
        for item in step.entering:
            if item.id not in self._shown:
                self._show(item.id, self._texts.terms(item.block))

    def set_aside(self, edits, cut):
        for edit in edits:
            item = edit.item
            before = self._shown.get(item.id, self._texts.terms(item.block))
            left = self.terms_left.get(item.id, self._texts.terms_left(edit, cut)) & before
            self._show(item.id, left)
            if not edit.tokens:
                del self._shown[item.id]
            self._aside.update(dict.fromkeys(before - left, (edit, cut, self._call + 1)))
            self.cuts.append((edit, cut, self._call + 1))

    def fetch_before(self, step):
        quoted = self._answers[self._call] & self._aside.keys()
        missing = {term for term in quoted if self._counts[term] <= 0}
        results = []
        while missing:
            sources = [self._aside[term] for term in sorted(missing)]
            edit, cut, call = max(sources, key=lambda x: len(missing & self._texts.terms(x[0].item.block)))
            item = edit.item
            # Codex would cut the whole again, so there the model asks for the missing lines.
            tokens = edit.saved if cut == "limited" else item.tokens
            missing -= self._texts.terms(item.block)
            number = next(self._ids)
            block = replace(item.block, kind=Kind.TOOL_RESULT, enters=self._call, tool_call_id=str(number))
            results.append(Item(number, block, tokens))
            self._show(results[-1].id, self._texts.terms(block))
            self.fetches.append(Fetch(edit, cut, tokens, self._call, max(0, self._call - call)))
        return results

    def _show(self, item_id, terms):
        self._counts.subtract(self._shown.get(item_id, ()))
        self._counts.update(terms)
        self._shown[item_id] = terms
