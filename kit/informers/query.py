"""A namespace, a label selector and a field selector, evaluated in this process and not by the API server."""

from kit.objects import FieldSelector, LabelSelector, Object
from kit.objects.selectors import Selector
from kit.runtime.facade import core_of


class Query:
    """Two queries that select the same objects are equal. A query with a namespace selects no cluster-scoped object."""

    def __init__(self, namespace: str | None, label_selector: Selector, field_selector: Selector) -> None:
        self.namespace = namespace or ""
        self.labels = LabelSelector(label_selector)
        self.fields = FieldSelector(field_selector)
        self._texts = (self.namespace, str(self.labels), str(self.fields))
        self.is_everything = not any(self._texts)

    def matches(self, obj: Object) -> bool:
        return self.namespace in ("", obj.namespace) and self.labels.matches(obj.labels) and self.fields.matches(obj)

    def label_equalities(self) -> list[tuple[str, str]]:
        """Each label that must have one particular value, with that value."""
        terms = core_of(self.labels)
        return [(key, values[0]) for key, operator, values in terms if (operator, len(values)) == ("In", 1)]

    def field_equalities(self) -> list[tuple[str, str]]:
        """Each field that must have one particular value, with that value."""
        return [(path, value) for path, equal, value in core_of(self.fields) if equal]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and self._texts == other._texts

    def __hash__(self) -> int:
        return hash(self._texts)
