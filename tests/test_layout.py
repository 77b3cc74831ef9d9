import ast
from graphlib import TopologicalSorter
from pathlib import Path

import proxlab

SOURCE = Path(proxlab.__file__).parent


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions, and those for types alone, count too."""
    files = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py")
    }
    imports = {name: set() for name in files}
    for name, path in files.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imports[name] |= {alias.name for alias in node.names} & files.keys()
            elif isinstance(node, ast.ImportFrom) and node.module in files:
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                imports[name] |= {member if member in files else node.module for member in members}
    order = list(TopologicalSorter(imports).static_order())  # raises on a circle, and names it
    assert (
        order.index("proxlab.ops.linear")
        < order.index("proxlab.problems.tv")
        < order.index("proxlab.data.regression")
    )
