"""How long work tells its caller what it is doing. This base class tells nobody."""


class Progress:
    def note(self, text: str) -> None:
        """A sentence that the user should see."""

    def stage(self, name: str, total: float) -> None:
        """Start a stage of `total` units of work, at most."""

    def advance(self, units: float, detail: str = "", skipped: bool = False) -> None:
        """`skipped` work was planned but is not needed, so it says nothing about speed."""
