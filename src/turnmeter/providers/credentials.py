"""Recognises keys, passwords and signed addresses in text that ought to be a mere name."""

import re
from functools import lru_cache
from typing import Final

_HOST: Final = re.compile(r"[a-zA-Z][\w+.:-]{0,40}://(?:[^/?#]*@)?([\w.-]+)(?::\d+)?(?:[/?#;]|$)")
_CREDENTIAL: Final = re.compile(
    r"""://                           # of a URL, only the host is safe
      | :[^\s:/\\@]++@[\w.-]          # user:password@host
      | [?&;\#][\w.%-]++=             # a query or a connection string
      | (?i:key|token|secret|password|passwd|pwd)=
      | (?<![A-Za-z0-9])(?:           # keys that announce their issuer
            (?:sk|pk|rk)[-_](?=[\w-]{0,200}?[A-Z0-9])[\w-]{20} | sk-(?:ant|proj|or|live|test)-\w
          | (?:gh[pousr]|github_pat|hf|npm|gsk|whsec)_[A-Za-z0-9_]{0,20}?[A-Za-z0-9]{16}
          | (?:glpat|xox[a-z])-[\w-]{10} | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30} | eyJ[\w-]{10}
        )""",
    re.VERBOSE,
)
_WORD: Final = re.compile(r"""[^\s'"`]+""")
_HIDDEN: Final = "[hidden]"


def host_of(url: str) -> str:
    """Empty if it is no URL, or if an unescaped password makes the host uncertain."""
    found = _HOST.match(url)
    if not found:
        return ""
    authority, rest = found[0].partition("://")[2], url[found.end() :]
    may_be_user = ":" in authority.rpartition("@")[2] and "@" in rest.partition("?")[0]
    return "" if may_be_user or holds_credential(found[1]) else found[1].lower()


@lru_cache(maxsize=4096)
def holds_credential(text: str) -> bool:
    return bool(_CREDENTIAL.search(text))


def censored(text: str) -> str:
    """The text with each URL cut down to its host, and each word that holds a credential hidden."""
    return _WORD.sub(_censored_word, text) if holds_credential(text) else text


def _censored_word(word: re.Match[str]) -> str:
    return (host_of(word[0]) or _HIDDEN) if holds_credential(word[0]) else word[0]
