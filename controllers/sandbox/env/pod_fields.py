"""Reads and edits the lists in a Pod template while it is rendered. No schema has checked their types."""

from controllers.sandbox.env.validation import RenderError
from controllers.sandbox.kinds import Json


def maps_in(parent: Json, name: str) -> list[Json]:
    """Return the list of maps in the field `name`, or an empty list if the field is missing."""
    items = parent.get(name, [])
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise RenderError(f"{name} in the Pod template must be a list of maps")
    return items


def set_variable(container: Json, name: str, value: str) -> None:
    """Replace each environment variable of that name whole, or else add the variable last."""
    variables = maps_in(container, "env")
    if any(each.get("name") == name for each in variables):
        container["env"] = [{"name": name, "value": value} if each.get("name") == name else each for each in variables]
    else:
        container["env"] = [*variables, {"name": name, "value": value}]
