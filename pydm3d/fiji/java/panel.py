"""The window with the review list and the buttons that save."""

from collections.abc import Callable
from typing import Any

from jpype import JArray, JClass, JObject

from pydm3d.fiji.views import Request


def _swing(name: str, *arguments: Any) -> Any:
    return JClass(f"javax.swing.{name}")(*arguments)


class Panel:
    """Passes on what the user asks for as ``ask(request, row)``. Use it on Swing's thread."""

    def __init__(self, title: str, editable: bool, ask: Callable[[Request, int], None]) -> None:
        self._ask = ask
        self._list = _swing("JList")
        self._list.setVisibleRowCount(8)
        self._list.setSelectionMode(JClass("javax.swing.ListSelectionModel").SINGLE_SELECTION)
        self._list.addListSelectionListener(self._selected)
        self._status = _swing("JTextArea", 4, 50)
        self._status.setEditable(False)
        self._status.setLineWrap(True)
        self._status.setWrapStyleWord(True)

        buttons = _swing("JPanel")
        actions = {"Previous": lambda _: self._step(-1), "Next": lambda _: self._step(1)}
        if editable:
            actions["Save edits"] = lambda _: ask(Request.SAVE, 0)
            actions["Frame is correct"] = lambda _: ask(Request.APPROVE, 0)
        for label, action in actions.items():
            button = _swing("JButton", label)
            button.addActionListener(action)
            buttons.add(button)

        self.window = _swing("JFrame", title)
        # Saving goes on for as long as Fiji is open, so its window stays too.
        self.window.setDefaultCloseOperation(self.window.DO_NOTHING_ON_CLOSE)
        self.window.add(buttons, "North")
        self.window.add(_swing("JScrollPane", self._list), "Center")
        self.window.add(_swing("JScrollPane", self._status), "South")
        self.window.pack()
        environment = JClass("java.awt.GraphicsEnvironment").getLocalGraphicsEnvironment()
        screen = environment.getMaximumWindowBounds()
        self.window.setLocation(screen.x, screen.y + screen.height - self.window.getHeight())
        self.window.setVisible(True)

    def set_rows(self, rows: list[str]) -> None:
        """Show a review list. The number in front also keeps Swing from reading a row as HTML."""
        numbered = [f"{rank}. {row}" for rank, row in enumerate(rows, 1)]
        self._list.setListData(JArray(JObject)(numbered))

    def set_status(self, text: str) -> None:
        """Show a message."""
        self._status.setText(text)
        self._status.setCaretPosition(0)

    def _step(self, step: int) -> None:
        row = self._list.getSelectedIndex() + step
        if 0 <= row < self._list.getModel().getSize():
            self._list.setSelectedIndex(row)
            self._list.ensureIndexIsVisible(row)

    def _selected(self, event: Any) -> None:
        if not event.getValueIsAdjusting() and self._list.getSelectedIndex() >= 0:
            self._ask(Request.GO_TO, int(self._list.getSelectedIndex()))
