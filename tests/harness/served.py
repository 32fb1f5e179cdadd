"""What the tests' servers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self


class Served(ABC):
    @abstractmethod
    def start(self) -> Self: ...

    @abstractmethod
    def stop(self) -> None: ...

    def serving(self) -> Iterator[Self]:
        """The body of a fixture."""
        try:
            yield self.start()
        finally:
            self.stop()
