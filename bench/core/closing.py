"""For objects that own processes, descriptors or files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Closing:
    """Closed at the end of a `with`."""

    def close(self) -> None:
        raise NotImplementedError

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        """For setting up an object that outlives the block if all goes well."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
