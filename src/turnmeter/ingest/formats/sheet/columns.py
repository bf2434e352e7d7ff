"""What a column's title means: its field, its unit and its currency."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Final, NamedTuple
from unicodedata import normalize

from turnmeter.errors import TurnmeterError

COUNTS: Final = ("input", "cache_write", "long_write", "cache_read", "output")
RATES: Final = tuple(f"{count}_rate" for count in COUNTS)
COUNT_FIELDS: Final = (*COUNTS, "uncached", "prompt", "cached", "reasoning", "total")
_BILLED: Final = (*COUNTS, "uncached", "prompt", "cached", *RATES, "tool_fee")
TAG: Final = "tag:"

# Word order does not matter. `prompt` is the input with the cached part included.
_TITLES: Final = {
    "task": "task, task id, task name, aufgabe, tâche, tarea, tarefa, задача, 任务, タスク",
    "attempt": "attempt, attempt id, try, trial, run, run id, versuch, tentative, essai, intento, "
    "tentativa, попытка, 尝试, 試行",
    "step": "step, turn, call, schritt, étape, paso, passo, etapa, шаг, 步骤, ステップ",
    "model": "model, model id, model name, modell, modèle, modelo, modello, модель, 模型, モデル",
    "date": "date, day, datum, fecha, data, дата, 日期, 日付",
    "time": "time, timestamp, date time, datetime, start time, created at, when, zeit, uhrzeit, "
    "zeitpunkt, heure, hora, время, 时间, 時刻, 日時",
    "input": "input, in, inputs, eingabe, entrée, entrada, вход, 输入, 入力",
    "uncached": "uncached, uncached input, fresh input, new input, non cached input, regular input, "
    "ordinary input",
    "prompt": "prompt, total input, input including cache",
    "cache_write": "cache write, cache writes, write, writes, cache creation, cache creation input, "
    "cache written, cache write input, cache write 5m, write 5m, cache write 30m, cache creation 5m, "
    "short write, cache schreiben, écriture cache, escritura caché, 缓存写入",
    "long_write": "long write, cache write long, cache write 1h, write 1h, cache write 12h, "
    "cache creation 1h",
    "cache_read": "cache read, cache reads, read, reads, cache read input, cache hit, cache hits, "
    "cache lesen, lecture cache, lectura caché, 缓存读取",
    "cached": "cached, cached input, cached prompt",
    "output": "output, out, outputs, completion, ausgabe, sortie, salida, saída, выход, 输出, 出力",
    "reasoning": "reasoning, thinking, reasoning output",
    "total": "total",
    "requests": "requests, calls, api requests, api calls, num requests",
    "tool_fee": "tool fee, tool fees, fee, fees, tool cost, tool costs, tools cost, tool charges, "
    "gebühr, gebühren, frais",
    "cost": "cost, total cost, kosten, coût, coste, costo",
    "currency": "currency, währung, devise, moneda, moeda, валюта, 货币, 通貨",
    "outcome": "outcome, result, success, succeeded, passed, resolved, completed, ergebnis, erfolg, "
    "résultat, resultado, результат, 结果, 結果",
    "criterion": "criterion",
    "tag:config": "config, configuration, variant",
    "project": "project",
    "session": "session, session id",
    "thread": "thread",
    "purpose": "purpose",
    "platform": "platform",
    "tier": "tier, service tier",
    "speed": "speed",
    "region": "region",
    "unpriced": "unpriced",
    "counted": "counted",
    "key": "call key",
}
_FIELDS: Final = {
    frozenset(title.split()): field for field, titles in _TITLES.items() for title in titles.split(",")
}
_PRICED_AS: Final = {"uncached": "input", "prompt": "input", "cached": "cache_read"}
_RATE_WORDS: Final = frozenset(
    {"rate", "price", "per", "preis", "prix", "tarif", "precio", "preço", "цена", "单价"}
)
_SCALES: Final = {
    **dict.fromkeys(("k", "1k", "1000", "ktok", "thousand", "thousands"), 10**3),
    **dict.fromkeys(("m", "1m", "1000000", "mtok", "million", "millions", "mio"), 10**6),
}
_FILLER: Final = frozenset({"tokens", "token", "tok", "count", "number", "no", "nr", "of", "de", "utc", "1"})
_SOUNDS_BILLED: Final = re.compile(r"cache|token|\brates?\b|price|\bfees?\b")

_CURRENCY: Final = re.compile(
    r"(?<![a-z])(?:usd|dollars?|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|sgd|hkd|twd|krw|brl|mxn|rub|pln"
    r"|czk|sek|nok|dkk|huf|ils|zar|aed|sar|uah|idr|myr|thb|vnd|ars|clp|ngn|pkr|bdt|egp"
    r"|(?:euro|pound|franc|rupee|peso|rouble|ruble|cent|credit)s?|yen|yuan|rs\.?|kr|zł|kč|руб"
    r"|(?:us|[acrs]|ca|au|nz|hk|nt|mx)\$)(?![a-z])|[$¢£¥฿元円\u20a0-\u20bf]",
    re.IGNORECASE,
)
USD: Final = "USD"


def currency_in(text: str) -> str:
    """The currency that a text names, if any. Another beats the dollar sign, which many countries use."""
    named = [found.upper() for found in _CURRENCY.findall(text)]
    others = [name for name in named if name not in ("$", "US$", USD, "DOLLAR", "DOLLARS")]
    return others[0] if others else USD if named else ""


def without_currency(text: str) -> str:
    return _CURRENCY.sub(" ", text)


class Column(NamedTuple):
    field: str
    place: int
    title: str
    scale: Decimal = Decimal(1)  # to tokens, to dollars, or to dollars per million tokens
    currency: str = ""


def _words(title: str) -> list[str]:
    title = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", normalize("NFKC", title))
    title = re.sub(r"(?<=\d)[,. ](?=000)", "", title)
    return re.findall(r"[^\W_]+", title.replace("/", " per ").lower())


@lru_cache(4096)
def column(title: str, place: int) -> Column | None:
    if title.lower().startswith(TAG):
        return Column(TAG + title[len(TAG) :].strip(), place, title)
    spelled = " ".join(_words(without_currency(title)))
    words = set(without_currency(spelled).split())
    scale = next((_SCALES[word] for word in words if word in _SCALES), 0)
    currency = currency_in(title) or currency_in(spelled)
    core = frozenset(words - _FILLER - _SCALES.keys() - _RATE_WORDS)
    if (currency or scale) and len(core) > 1:  # "output in thousands", but "price in"
        core -= {"in"}
    field = _FIELDS.get(core, "")
    if {"hit", "rate"} <= words and not scale and not currency:  # a share, not a price
        return None
    if words & _RATE_WORDS and field not in ("time", "tool_fee"):
        field = _FIELDS.get(core - {"cost"}, "")
        if (count := _PRICED_AS.get(field, field)) not in COUNTS:
            return None
        per = scale or (1 if re.search(r"per tok(en)?\b", spelled) else 10**6)
        return Column(f"{count}_rate", place, title, Decimal(10**6) / per, currency)
    if field == "total" and "tok" not in spelled:
        return None
    if not field or (currency and field not in ("tool_fee", "cost")):  # "input ($)" is a cost, not a count
        return None
    return Column(field, place, title, Decimal(scale or 1), currency)


def by_field(named: Iterable[Column]) -> dict[str, Column]:
    """Of two titles for one field the plainer wins: `task` over `task id`, `input tokens` over `input`."""
    columns: dict[str, Column] = {}
    for found in sorted(named, key=lambda x: ("tok" not in x.title.lower(), _words(x.title) != [x.field])):
        first = columns.setdefault(found.field, found)
        if first is found:
            continue
        if found.field == "attempt":  # runs that each number their attempts
            columns[TAG + found.title.lower()] = found._replace(field=TAG + found.title.lower())
        elif found.field in _BILLED and ("tok" in first.title.lower()) == ("tok" in found.title.lower()):
            raise TurnmeterError(f"columns {first.title!r} and {found.title!r} mean the same; rename one")
    return columns


def sounds_billed(title: str) -> bool:
    """Whether to tell the user that a column with this title was not understood."""
    spelled = " ".join(_words(title))
    return bool(_SOUNDS_BILLED.search(spelled)) and not re.search("cost|hit rate", spelled)
