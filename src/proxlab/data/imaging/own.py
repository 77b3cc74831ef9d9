"""Images through a user's own operator."""

from typing import Any

from proxlab.data.imaging.linear import LinearImaging
from proxlab.errors import require
from proxlab.ops.own import OwnOperator
from proxlab.targets import is_node


class OwnImaging(LinearImaging):
    named_parts = ("operator",)

    def __init__(self, *, operator: dict[str, Any], **images: Any) -> None:
        super().__init__(**images)
        require(is_node(operator), "data.operator needs a _target_")
        self.node = operator

    def build_operator(self) -> OwnOperator:
        return OwnOperator.checked(self.node, self.shape, self.is_complex)
