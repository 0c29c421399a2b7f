"""A namespace and two selectors, evaluated in this process."""

from kit.objects import FieldSelector, LabelSelector, Object
from kit.objects.selectors import Selector


class Query:
    """Equal to another that selects the same. An object with no namespace is in none."""

    def __init__(self, namespace: str | None, label_selector: Selector, field_selector: Selector) -> None:
        self.namespace = namespace or ""
        self.labels = LabelSelector(label_selector)
        self.fields = FieldSelector(field_selector)
        self._texts = (self.namespace, str(self.labels), str(self.fields))
        self.is_everything = not any(self._texts)

    def matches(self, obj: Object) -> bool:
        return self.namespace in ("", obj.namespace) and self.labels.matches(obj.labels) and self.fields.matches(obj)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and self._texts == other._texts

    def __hash__(self) -> int:
        return hash(self._texts)
