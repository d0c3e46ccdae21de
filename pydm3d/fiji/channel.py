"""Calls in both directions between two processes, over their own pair of pipes.

The pipes have no name and no port, so no other user or host can reach them. That is what makes it
safe to send pickles.
"""

import itertools
import pickle
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from pydm3d.core.errors import InputError


class FijiClosed(InputError):
    """Fiji was closed, or crashed, before it could answer."""

    def __init__(self, message: str = "Fiji has closed. Start it again.") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class _Callback:
    """Stands for a function that stays with the caller."""

    number: int


class Channel:
    """One end of the connection. Any thread may call, and each request gets a thread of its own.

    Attributes
    ----------
    target
        The object whose methods the other end calls.
    closed
        Set when the other end has gone.
    """

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], target: Any = None) -> None:
        self.target = target
        self.closed = threading.Event()
        self._outgoing = outgoing
        self._sending = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._callbacks: dict[int, Callable[..., Any]] = {}
        threading.Thread(target=self._listen, args=(incoming,), daemon=True).start()

    def call(self, method: str | int, *arguments: Any) -> Any:
        """Call a method of the other end's target. Functions among the arguments stay callable."""
        number = next(self._numbers)
        answer = self._waiting[number] = Future()
        try:
            if self.closed.is_set():
                raise FijiClosed
            self._send(("call", number, (method, [self._export(value) for value in arguments])))
            return answer.result()
        finally:
            del self._waiting[number]

    def hang_up(self) -> None:
        """Tell the other end that no more will come."""
        with self._sending, suppress(OSError):
            self._outgoing.close()

    def _export(self, value: Any) -> Any:
        if not callable(value):
            return value
        number = next(self._numbers)
        self._callbacks[number] = value
        return _Callback(number)

    def _send(self, message: tuple[str, int, Any]) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        try:
            with self._sending:
                self._outgoing.write(data)
                self._outgoing.flush()
        except OSError, ValueError:
            raise FijiClosed from None

    def _listen(self, incoming: IO[bytes]) -> None:
        with incoming, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                kind, number, body = pickle.load(incoming)
                if kind == "call":
                    threading.Thread(target=self._answer, args=(number, *body), daemon=True).start()
                elif answer := self._waiting.get(number):
                    (answer.set_result if kind == "result" else answer.set_exception)(body)
        self.closed.set()
        for answer in list(self._waiting.values()):
            if not answer.done():
                answer.set_exception(FijiClosed())

    def _answer(self, number: int, method: str | int, arguments: list[Any]) -> None:
        arguments = [
            partial(self.call, value.number) if isinstance(value, _Callback) else value
            for value in arguments
        ]
        with suppress(FijiClosed):
            try:
                if isinstance(method, int):
                    result = self._callbacks[method](*arguments)
                else:
                    result = getattr(self.target, method)(*arguments)
                self._send(("result", number, result))
            except InputError as error:
                self._send(("error", number, error))
            except Exception:  # Java's exceptions cannot be pickled, so the text travels instead.
                self._send(("error", number, RuntimeError(traceback.format_exc())))
