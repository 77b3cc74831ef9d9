"""The self-contained pages that the programs leave beside their results."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader


def rendered(template: str, /, **values: Any) -> str:
    """`template` is a path within this package, and extends `page.html`. Every value is escaped."""
    environment = Environment(loader=PackageLoader("proxlab.apps", "."), autoescape=True)
    environment.filters["png"] = lambda content: f"data:image/png;base64,{base64.b64encode(content).decode()}"
    return environment.get_template(template).render(values)
