"""A standard flag that was added after the first release, when a program may already have had its own of that name."""

from typing import Any

import click


class LaterFlag(click.Option):
    """If the running command has another flag of the same spelling, this one is absent and its value is `None`.

    The program's flag may be declared after `manager_options` has run, so that is decided only when the command runs.
    """

    @property
    def opts(self) -> list[str]:
        return [] if self._is_taken() else self._spellings

    @opts.setter
    def opts(self, spellings: list[str]) -> None:
        self._spellings = spellings

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        return None if self._is_taken() else super().get_help_record(ctx)

    def process_value(self, ctx: click.Context, value: Any) -> Any:
        return None if self._is_taken() else super().process_value(ctx, value)

    def _is_taken(self) -> bool:
        context = click.get_current_context(silent=True)
        parameters = context.command.params if context and self in context.command.params else []
        others = (each for each in parameters if not isinstance(each, LaterFlag))
        return any(self._spellings[0] in (*each.opts, *each.secondary_opts) for each in others)
