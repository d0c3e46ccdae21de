"""An ImageJ virtual stack whose planes come from a function.

JPype cannot subclass a Java class, and plain ImageJ has no compiler or bytecode library, so the
class file is written out here. It is this Java::

    public class PythonStack extends ij.VirtualStack {
        public IntFunction planes;
        public PythonStack(int w, int h, int n, String depth) { super(w, h, n, depth); }
        public ImageProcessor getProcessor(int n) { return (ImageProcessor) planes.apply(n); }
    }

The layout is that of chapter 4 of the Java Virtual Machine Specification.
"""

import struct
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from jpype import JClass

_NAME = "PythonStack"
_PUBLIC = 1
_TEXT, _CLASS, _FIELD, _METHOD, _INTERFACE_METHOD, _NAME_AND_TYPE = 1, 7, 9, 10, 11, 12


@cache
def stack_class() -> Any:
    """Return the class, loaded beside ImageJ's own."""
    parent = JClass("ij.VirtualStack").class_.getClassLoader()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"{_NAME}.class").write_bytes(_class_file())
        place = JClass("java.io.File")(folder).toURI().toURL()
        return JClass(JClass("java.net.URLClassLoader")([place], parent).loadClass(_NAME))


def _shorts(*values: int) -> bytes:
    return struct.pack(f">{len(values)}H", *values)


def _class_file() -> bytes:
    pool: list[bytes] = []

    def constant(tag: int, body: bytes) -> int:
        pool.append(bytes([tag]) + body)
        return len(pool)

    def text(value: str) -> int:
        return constant(_TEXT, _shorts(len(value)) + value.encode())

    def type_(name: str) -> int:
        return constant(_CLASS, _shorts(text(name)))

    def member(tag: int, owner: str, name: str, signature: str) -> bytes:
        described = constant(_NAME_AND_TYPE, _shorts(text(name), text(signature)))
        return _shorts(constant(tag, _shorts(type_(owner), described)))

    def method(name: str, signature: str, *instructions: bytes) -> bytes:
        code = b"".join(instructions)
        body = struct.pack(">HHI", 5, 5, len(code)) + code + _shorts(0, 0)  # stack and local sizes
        head = _shorts(_PUBLIC, text(name), text(signature), 1, text("Code"))
        return head + struct.pack(">I", len(body)) + body

    base, function = "ij/VirtualStack", "java/util/function/IntFunction"
    processor, arguments = "ij/process/ImageProcessor", "(IIILjava/lang/String;)V"
    apply = member(_INTERFACE_METHOD, function, "apply", "(I)Ljava/lang/Object;")
    constructor = method(
        "<init>",
        arguments,
        b"\x2a\x1b\x1c\x1d\x19\x04",  # load this, w, h, n, depth
        b"\xb7" + member(_METHOD, base, "<init>", arguments),  # invokespecial
        b"\xb1",  # return
    )
    get_processor = method(
        "getProcessor",
        f"(I)L{processor};",
        b"\x2a\xb4" + member(_FIELD, _NAME, "planes", f"L{function};"),  # load this, getfield
        b"\x1b\xb9" + apply + b"\x02\x00",  # load n, invokeinterface
        b"\xc0" + _shorts(type_(processor)),  # checkcast
        b"\xb0",  # areturn
    )
    header = _shorts(_PUBLIC, type_(_NAME), type_(base), 0)
    fields = _shorts(1, _PUBLIC, text("planes"), text(f"L{function};"), 0)
    methods = _shorts(2) + constructor + get_processor
    start = b"\xca\xfe\xba\xbe" + _shorts(0, 52, len(pool) + 1)
    return start + b"".join(pool) + header + fields + methods + _shorts(0)
