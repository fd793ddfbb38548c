"""Formats ratios and kernel names. A short name is only for display, never a key."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import zip_longest

from roclake.support.display import duration

# Tensile's GEMMs and MIOpen's convolutions list dozens of settings. Types and tile matter most.
_TILED = re.compile(r"((?:Custom_)?Cijk(?:_[^_]+){3}|igemm(?:_[^_]+){4})_.*?((?:MT|bt)\d+x\d+x\d+)")
_NAMESPACE = re.compile(r"\b\w+::|\(anonymous namespace\)::")
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
_CAST = re.compile(r"\(\w+\)(?=-?\d)")
# The parts of a lambda's name, and the templates that PyTorch wraps around a functor.
_WRAPPER = re.compile(
    r"lambda|operator|TensorIterator\w*|gpu_kernel\w*|[AB]UnaryFunctor|BinaryFunctor|ReduceOp"
    r"|\w*TensorList\w*Metadata"
)
_TYPE_OR_VALUE = re.compile(
    r"void|bool|char|short|int|long|float|double|signed|unsigned|const|true|false|__\w+|\w+_t"
    r"|_?B?Float\d\w*|Half|hip_\w+|HIP_vector_type|complex|OpaqueType|[Aa]rray|[Tt]uple"
)
KINDS_WITH_SHAPE = ("shape", "operator", "collective")
"""The kinds of series whose name is shown with its shape."""
_MOST_DIFFERENCES, _WIDEST_DIFFERENCE = 3, 28


def percent(ratio: float | None) -> str:
    """A ratio of new over old, as a signed change."""
    return "–" if ratio is None else f"{ratio - 1:+,.1%}"


def signed(ns: float | None) -> str:
    return f"+{duration(ns)}" if ns and ns > 0 else duration(ns)


def slower_or_faster(ratio: float) -> str:
    return f"{abs(ratio - 1):,.1%} {'slower' if ratio > 1 else 'faster'}"


@lru_cache(maxsize=16_384)
def short_name(name: str | None, width: int = 60) -> str:
    """The fullest form of a name that fits. For names shown together, use `short_names`."""
    if name is None:
        return "(no symbol)"
    for form in _shorter_forms(_demangled(name)):
        if len(form) <= width:
            return form
    return _cut(form, width)


def functor_name(name: str | None) -> str:
    """What one of PyTorch's generic elementwise kernels does. Another gets its short name."""
    function, _, arguments = _demangled(name or "").partition("<")
    operation = _operation(_NAMESPACE.sub("", arguments)) if "elementwise" in function else ""
    return operation or short_name(name, 40)


def short_names(names: Iterable[str | None], width: int = 60) -> dict[str | None, str]:
    """A different short name for each name.

    Names that shorten alike are followed by the words in which they differ, in square brackets
    and beyond `width`. Where a few words are not enough, a hash of the name follows too.
    """
    short = {name: short_name(name, width) for name in names}
    alike = defaultdict(list)
    for name, text in short.items():
        alike[text].append(name)
    for group in alike.values():
        if len(group) > 1:
            for name, words in _differences({name: _words(name) for name in group}).items():
                short[name] += f" [{', '.join(words)}]" if words else ""
    uses = Counter(short.values())
    return {
        name: text if uses[text] == 1 else f"{text} #{_digest(name)}"
        for name, text in short.items()
    }


@lru_cache(maxsize=4096)
def _demangled(name: str) -> str:
    """Demangle onto one line. A symbol that cannot be demangled is returned unchanged."""
    if name.startswith("_Z"):
        import demangle

        name = demangle.demangle(name, language="itanium")
    return " ".join(name.split())


def _shorter_forms(name: str) -> Iterator[str]:
    yield name
    if gemm := _TILED.match(name):
        yield f"{gemm[1]}…{gemm[2]}…"
        return
    name = _without_return_type(_without_parameters(name.replace("(anonymous namespace)::", "")))
    yield name
    function, bracket, arguments = name.removeprefix("at::native::").partition("<")
    endings = [""]
    if bracket:
        arguments = _NAMESPACE.sub("", arguments)
        endings = [f"<{arguments}", f"<{_operation(arguments)}…>"]
    for ending in endings:
        yield function + ending
        yield _NAMESPACE.sub("", function) + ending


def _without_parameters(name: str) -> str:
    if name.endswith(")"):
        depth = 0
        for bracket in reversed(list(re.finditer(r"[()]", name))):
            depth += 1 if bracket[0] == ")" else -1
            if depth == 0:
                return name[: bracket.start()].rstrip() or name
    return name


def _without_return_type(name: str) -> str:
    """Only a template has one, which may be a template itself: `std::enable_if<…>::type`."""
    angles = parentheses = start = 0
    if name.endswith(">"):
        for token in re.finditer(r"[<>() ]", name):
            parentheses += {"(": 1, ")": -1}.get(token[0], 0)
            if parentheses == 0:  # within them, `>` is a comparison
                angles += {"<": 1, ">": -1}.get(token[0], 0)
                if token[0] == " " and angles == 0:
                    start = token.end()
    return name[start:].removeprefix("void ")


def _operation(template_arguments: str) -> str:
    """The functor, or the function whose lambda it is, that says what a generic kernel does."""
    for word in _IDENTIFIER.findall(_CAST.sub("", template_arguments)):
        if not _WRAPPER.fullmatch(word) and not _TYPE_OR_VALUE.fullmatch(word):
            return word
    return ""


def _cut(text: str, width: int) -> str:
    """Truncate in the middle. In `kernel<Operation…>`, keep the operation if it fits."""
    if len(text) <= width:
        return text
    arguments = len(text) - text.find("<")
    end = arguments if "<" in text and 15 < arguments < width - 10 else min(15, width // 2)
    return f"{text[: width - end - 1]}…{text[len(text) - end :]}"


@lru_cache(maxsize=4096)
def _words(name: str | None) -> tuple[str, ...]:
    """Wrappers and then numbers come last, since a type says more than they do."""
    text = _NAMESPACE.sub("", _demangled(name or ""))
    words = re.findall(r"(?:unsigned )?#?\w+" if "<" in text or "(" in text else r"[^\W_]+", text)
    return tuple(sorted(words, key=lambda w: (w[0] in "#0123456789", bool(_WRAPPER.fullmatch(w)))))


def _differences(
    words: dict[str | None, tuple[str, ...]], most: int = _MOST_DIFFERENCES
) -> dict[str | None, list[str]]:
    """Split the names by the first word that they do not share, and then each part likewise."""
    found: dict[str | None, list[str]] = {name: [] for name in words}
    columns = zip_longest(*words.values(), fillvalue="")
    differing = next((column for column in columns if len(set(column)) > 1), None)
    if differing is None or not most:
        return found
    parts: dict[str, dict[str | None, tuple[str, ...]]] = defaultdict(dict)
    for name, word in zip(words, differing, strict=True):
        parts[word][name] = words[name]
    for word, part in parts.items():
        for name, rest in _differences(part, most - 1).items():
            found[name] = [_cut(word, _WIDEST_DIFFERENCE), *rest] if word else rest
    return found


def _digest(name: str | None) -> str:
    return hashlib.sha256(repr(name).encode()).hexdigest()[:6]
