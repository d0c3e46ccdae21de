"""Running macros and scripts, with their errors raised instead of shown."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import scyjava
from jpype import JClass, JException

from pydm3d.core.errors import InputError
from pydm3d.fiji.java.windows import components

_ERROR_DIALOGS = ("Macro Error", "No Image", "Macro")  # The last is that of exit(message).


def run_macro(code: str, argument: str, image: Any) -> str | None:
    """Run a macro and return what it returns. `image` stands in for the front window."""
    interpreter = JClass("ij.macro.Interpreter")()

    def run() -> Any:
        JClass("ij.WindowManager").setTempCurrentImage(image)
        return interpreter.run(code, argument)

    shown = None
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(run)
        while wait([outcome], 0.1).not_done:
            shown = _dismiss_error() or shown
    thrown = outcome.exception()
    ended = thrown is None or str(thrown).endswith(str(JClass("ij.Macro").MACRO_CANCELED))
    if cause := interpreter.getErrorMessage() or shown or (None if ended else thrown):
        raise InputError(f"The macro stopped in line {interpreter.getLineNumber()}: {cause}")
    return None if thrown or outcome.result() is None else str(outcome.result())


def _dismiss_error() -> str | None:
    """Close the dialog that a failing macro waits on, and return its text."""
    label = JClass("ij.gui.MultiLineLabel")
    for window in JClass("java.awt.Window").getWindows():
        is_dialog = isinstance(window, JClass("java.awt.Dialog")) and window.isVisible()
        if is_dialog and window.getTitle() in _ERROR_DIALOGS:
            lines = label.class_.getDeclaredField("lines")
            lines.setAccessible(True)
            labels = [part for part in components(window) if isinstance(part, label)]
            window.dispose()
            return " ".join(str(line) for part in labels for line in lines.get(part))
    return None


def run_script(code: str, extension: str, inputs: dict[str, Any]) -> dict[str, Any]:
    """Run a script, and return its declared outputs or else its variable ``result``."""
    values = {name: scyjava.to_java(value) for name, value in inputs.items()}
    try:
        if any(line.startswith("#@") for line in code.splitlines()):
            outputs = _run_with_parameters(code, extension, values)
        else:
            outputs = {"result": _evaluate(code, extension, values)}
    except JException as error:
        raise InputError(f"The script stopped: {error.getMessage()}") from None
    return {str(name): _plain(value) for name, value in outputs.items()}


def _evaluate(code: str, extension: str, values: dict[str, Any]) -> Any:
    engines = JClass("javax.script.ScriptEngineManager")(JClass("ij.IJ").getClassLoader())
    engine = engines.getEngineByExtension(extension)
    if engine is None:
        raise InputError(f"This ImageJ cannot run .{extension} scripts. Use Fiji, or a macro.")
    for name, value in values.items():
        engine.put(name, value)
    engine.eval(code)
    return engine.get("result")


def _run_with_parameters(code: str, extension: str, values: dict[str, Any]) -> Any:
    try:
        service = JClass("org.scijava.script.ScriptService")
    except TypeError:
        raise InputError("Scripts with #@ parameters need Fiji, not plain ImageJ.") from None
    scripts = JClass("ij.IJ").runPlugIn("org.scijava.Context", "").service(service.class_)
    return (
        scripts.run(f"script.{extension}", code, True, scyjava.to_java(values)).get().getOutputs()
    )


def _plain(value: Any) -> Any:
    """Copy numbers, text, lists and maps out of Java. Anything else becomes its description."""
    if isinstance(value, JClass("java.util.Map")):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, JClass("java.util.Collection")):
        return [_plain(item) for item in value]
    if isinstance(value, JClass("java.lang.Boolean")):
        return bool(value)
    if isinstance(value, JClass("java.math.BigInteger")):
        return int(str(value))
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    return None if value is None else str(value)
