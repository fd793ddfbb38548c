"""One name for a kernel, whichever profiler recorded it.

Profilers differ in the ending that they leave on a name, and in their demangler: rocprofv2 has
LLVM's and the others GNU's, whose spelling is the one used. A mangled name stays mangled, since
demangling it here would make the result depend on the machine's C++ library.
"""

import re

# A kernel descriptor's `.kd`, and the hash that makes a static kernel unique within one build.
_SUFFIX = r"\.(?:kd|intern\.[0-9a-f]+)"
_ENDING = re.compile(rf"(?: \[clone (?:{_SUFFIX})+\]| \((?:{_SUFFIX})+\)|{_SUFFIX})\Z")
_LONGEST_ENDING = 100
_MAX_ENDINGS = 4
_LLVM_UNNAMED = re.compile(r"'unnamed([0-9]{0,9})'")
_TOKEN = re.compile(
    r"'lambda[0-9]{0,9}'\(|operator(?:\(\)|<=>|<<=?|>>=?|->|[<>]=?)|\) const::|\)::|[<>(), ]"
)


def canonical_name(recorded: str) -> str:
    """Called once per distinct name. Series are keyed by the result, so it must stay stable."""
    name = recorded.strip()
    for _ in range(_MAX_ENDINGS):
        if ending := _ENDING.search(name, max(1, len(name) - _LONGEST_ENDING)):
            name = name[: ending.start()].rstrip()
    if ">>" in name or "'lambda" in name or "'unnamed" in name:
        name = _LLVM_UNNAMED.sub(lambda m: f"{{unnamed type#{_ordinal(m[1])}}}", name)
        return _in_gnu_spelling(name) or name
    return name


def _ordinal(digits: str) -> int:
    return int(digits) + 2 if digits else 1


class _Brackets:
    """An open `<` or `(`, and where in the output its current item and last word start."""

    def __init__(self, opener: str, start: int) -> None:
        self.opener, self.start = opener, start
        self.item = self.word = start


def _in_gnu_spelling(name: str) -> str | None:
    """Space `> >`, write `{lambda()#1}`, and drop the return type of a lambda's function.

    None if the brackets do not pair up, as when a template argument holds a shift.
    """
    out: list[str] = []
    stack = [_Brackets("", 0)]
    position = 0
    for match in _TOKEN.finditer(name):
        if position < match.start():
            out.append(name[position : match.start()])
        token, position = match[0], match.end()
        if token in ("<", "(") or token.startswith("'"):
            out.append("{lambda(" if token.startswith("'") else token)
            stack.append(_Brackets(token, len(out)))
        elif token[0] in ">)":
            if len(stack) == 1 or (token == ">") != (stack[-1].opener == "<"):
                return None
            _close(token, stack, out)
        else:
            out.append(token)
            if token == " ":
                stack[-1].word = len(out)
                if out[-2:] == [",", " "]:
                    stack[-1].item = len(out)
    return "".join(out) + name[position:] if len(stack) == 1 else None


def _close(token: str, stack: list[_Brackets], out: list[str]) -> None:
    closed, outer = stack.pop(), stack[-1]
    if closed.opener.startswith("'"):
        digits = closed.opener.removeprefix("'lambda").removesuffix("'(")
        out.append(f")#{_ordinal(digits)}}}{token[1:]}")
        return
    out.append(" >" if token == ">" and out[-1].endswith(">") else token)
    ends_template_function = token.endswith("::") and out[closed.start - 2].endswith(">")
    if ends_template_function and len(stack) > 1:
        del out[outer.item : outer.word]
        outer.word = outer.item
