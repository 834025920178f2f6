"""How groups and arrays show in a notebook. Names and values come from files, so all of them are escaped."""

from collections.abc import Callable
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

from ._errors import Error

if TYPE_CHECKING:
    from ._array import Array
    from ._group import Group

# Showing a node must stay quick however large the file is.
_MOST_NODES = 300
_MOST_ATTRIBUTES = 50
_MOST_LETTERS = 200


def array_html(array: "Array") -> str:
    facts = {
        "shape": _attempt(lambda: array.shape),
        "dims": _attempt(lambda: array.dims),
        "dtype": _attempt(lambda: array.dtype),
        "chunks": _attempt(lambda: array.chunks),
        "size": _attempt(lambda: _size(array.nbytes)),
    }
    shown = {name: fact for name, fact in facts.items() if fact != "None"}
    return _page(array, _table(shown))


def group_html(group: "Group") -> str:
    """Members are taken level by level, so the top of a large tree is whole and its depths are cut."""
    members: dict[str, list[tuple[str, Any]]] = {}
    waiting, room = [group], _MOST_NODES
    while waiting and room > 0:
        parent = waiting.pop(0)
        try:
            found = [(name, _member(parent, name)) for name in islice(parent, room)]
        except Error:
            continue
        members[parent.name] = found
        room -= len(found)
        waiting += [node for _, node in found if isinstance(node, type(group))]

    def branch(parent: "Group") -> str:
        items = [line(name, node) for name, node in members.get(parent.name, [])]
        if parent.name not in members or len(items) < len(parent):
            items.append("…")
        return "<ul style='list-style:none;margin:0'>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>"

    def line(name: str, node: Any) -> str:
        if isinstance(node, type(group)):
            return f"<details><summary><b>{escape(name)}</b></summary>{branch(node)}</details>"
        about = str(node) if isinstance(node, Error) else f"{node.shape} {_attempt(lambda: node.dtype)}"
        return f"{escape(name)} <code>{escape(about)}</code>"

    return _page(group, branch(group))


def _page(node: "Array | Group", body: str) -> str:
    """The classes keep MathJax 2 and 3 from typesetting what stands between dollar signs."""
    title = f"<b>hyperslab.{type(node).__name__}</b> <code>{escape(node._place)}</code>"
    return f"<div class='tex2jax_ignore mathjax_ignore'>{title}{body}{_attributes(node)}</div>"


def _member(group: "Group", name: str) -> Any:
    try:
        return group[name]
    except Error as error:
        return error


def _attributes(node: "Array | Group") -> str:
    try:
        attrs = node.attrs
    except Error as error:
        return f"<div>{escape(str(error))}</div>"
    shown = {name: _attempt(attrs.__getitem__, name) for name in islice(attrs, _MOST_ATTRIBUTES)}
    return f"<details><summary>{len(attrs)} attributes</summary>{_table(shown)}</details>" if attrs else ""


def _attempt(get: Callable[..., Any], *arguments: Any) -> str:
    try:
        text = str(get(*arguments))
    except Error as error:
        text = f"unreadable: {error}"
    return text if len(text) <= _MOST_LETTERS else text[:_MOST_LETTERS] + "…"


def _table(facts: dict[str, str]) -> str:
    cell = "style='text-align:left'"
    rows = (f"<tr><th {cell}>{escape(name)}</th><td {cell}>{escape(fact)}</td></tr>" for name, fact in facts.items())
    return f"<table>{''.join(rows)}</table>"


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 6)
    return f"{count / 1000**power:.1f} {' kMGTPE'[power]}B" if power else f"{count} B"
