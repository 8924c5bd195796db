"""Showing how training goes, on standard error."""

from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

FEWEST_SCORED = 30  # validation texts for a printed score; on fewer it can be off by 18 points


class Reporter:
    """A bar on a terminal, and plain lines elsewhere. ``verbose=None`` is a bar or nothing."""

    def __init__(self, verbose: bool | None) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        live = self._console.is_terminal or self._console.is_jupyter
        self._verbose = live if verbose is None else bool(verbose)
        self._shows_bar = self._verbose and live
        self._bar = Progress(
            TextColumn("Training"),
            BarColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=1.0)

    def __enter__(self) -> Self:
        if self._shows_bar:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if self._shows_bar:
            if error is None:
                self.advance_to(1.0)
            self._bar.stop()

    def advance_to(self, share: float) -> None:
        if self._shows_bar:
            self._bar.update(self._task, completed=share)

    def status(self, text: str) -> None:
        if self._shows_bar:
            self._bar.update(self._task, description=text)
        else:
            self.say(text)

    def say(self, text: str) -> None:
        if self._verbose:
            self._console.print(text)
