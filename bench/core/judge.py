"""What the verifiers need of a judge. One that is a model also has a `relay`, for a task's own script to ask it."""

from typing import Any, Protocol


class Judge(Protocol):
    @property
    def config(self) -> dict[str, Any]:
        """What the judge is, for the record. It holds no secret."""

    def check(self, host: Any) -> None:
        """Before the first trial. Raises BenchError."""

    def ask(self, prompt: str, host: Any) -> str:
        """The judge's reply, or a Fault. `host` is the run's `Runtime`, for a judge that is a program.

        After Fault("context_overflow") the verifier asks again with less.
        """
