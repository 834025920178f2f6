"""Runs Python code that the engine asks for, such as a file object's `read`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def run(function: "Callable[..., object]", arguments: tuple[object, ...], reply: "Callable[[object], None]") -> None:
    """Replies with the function's result, or with the exception that it raised."""
    try:
        outcome = function(*arguments)
    except BaseException as error:
        outcome = error
    reply(outcome)
