"""An object's state while the steps that decide it are still at work."""

from enum import Enum


class Flag(Enum):
    ERROR = "error"
    TRANSITIONING = "transitioning"


class Verdict:
    __slots__ = ("error", "messages", "name", "transitioning")

    def __init__(self) -> None:
        self.name = ""
        self.error = False
        self.transitioning = False
        self.messages: list[str] = []

    def raise_flag(self, flag: Flag | None) -> None:
        if flag is Flag.ERROR:
            self.error = True
        elif flag is Flag.TRANSITIONING:
            self.transitioning = True

    def fail(self, message: str) -> None:
        """Someone has to act: waiting will not help, whatever earlier steps found."""
        self.error = True
        self.transitioning = False
        self.messages.append(message)
