"""Runs Python code that the engine asks for, such as a file object's `read`."""

from collections.abc import Callable
from typing import Any


def run(function: Callable[..., Any], arguments: tuple[Any, ...], reply: Callable[[Any], None]) -> None:
    """Replies with the function's result, or with the exception that it raised."""
    try:
        outcome = function(*arguments)
    except BaseException as error:
        outcome = error
    reply(outcome)
