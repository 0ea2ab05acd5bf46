"""The kinds of turn by which a gate's behaviour is broken down."""

from collections.abc import Mapping
from typing import ClassVar, Generic, TypeVar

from critswarm.tasks.turns import View

T = TypeVar("T")


class Situations(Generic[T]):
    """The situations that any task has, since they need no knowledge of what a text means.

    A built-in family may put its own in their place.
    """

    meanings: ClassVar[Mapping[str, str]] = {
        "own input": "It has just got its own input, or the result of a read.",
        "first message": "It hears a message, and had heard none.",
        "further message": "It hears a message whose text is new to it, after others.",
        "repeated message": "It hears only what it had heard or said, word for word.",
        "nothing": "Any other turn.",
    }
    """A turn counts under the first that applies. What has slid out of a context is new again."""

    def of(self, task: T, view: View) -> str:
        """The situation of a turn in this task."""
        has_read = any(seen.broadcast is None for seen in view.new)
        if has_read or (view.step == 0 and view.own_input):
            return "own input"
        if not view.new:
            return "nothing"
        heard = {seen.text for past in view.past for seen in past.seen if seen.broadcast is not None}
        said = {past.reply.message for past in view.past}
        if all(seen.text in heard | said for seen in view.new):
            return "repeated message"
        return "further message" if heard else "first message"
