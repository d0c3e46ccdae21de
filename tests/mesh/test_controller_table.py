import pkgutil
import re
from pathlib import Path


def test_every_function_in_the_table_of_controller_calls_exists():
    page = (Path(__file__).parents[2] / "docs" / "dm3d.md").read_text("utf-8")
    table = page.split("## Controller calls")[1].split("\n## ")[0]
    ours = "".join(line.split("|")[2] for line in table.splitlines() if line.startswith("|"))
    names = re.findall(r"`([a-z]\w*(?:\.\w+)+)`", ours)
    assert len(names) > 40
    for name in names:
        assert callable(pkgutil.resolve_name(name if "pydm3d" in name else f"pydm3d.mesh.{name}"))
