from msgspec import Struct

from kit import Context, CustomResource, Operator
from kit.kinds import CONFIG_MAP


class WidgetSpec(Struct, rename="camel"):
    colour: str


WIDGET = CustomResource("example.com/v1", "Widget", spec=WidgetSpec)
operator = Operator("widget-controller")


@operator.controller(WIDGET, owns=[CONFIG_MAP])
def widget(ctx: Context[WidgetSpec]) -> None:
    ctx.apply(CONFIG_MAP.new(ctx.obj.name, data={"colour": ctx.spec.colour}))


if __name__ == "__main__":
    operator.main()  # the standard flags, and subcommands such as crds, rbac and why
