"""An `Operator`, under the same Manager as the kit's contestant. It takes part only in the work with parents.

It uses the CRD that it generates. As every Operator does, it also labels the child, looks for children to prune, and
writes a Ready condition and `observedGeneration`. Its own writes cause no sync.
"""

from msgspec import Struct, structs

from benchmarks.peers.contestants.cues import GROUP, KIND, VERSION, Cues
from benchmarks.peers.contestants.kit import new_manager
from kit import Context, CustomResource, Operator
from kit.kinds import CONFIG_MAP


class ParentSpec(Struct):
    colour: str
    size: str


class ParentStatus(Struct):
    child: str | None = None


PARENT = CustomResource(f"{GROUP}/{VERSION}", KIND, spec=ParentSpec, status=ParentStatus)
operator = Operator("parent-controller")


@operator.controller(PARENT, owns=[CONFIG_MAP])
def parent(ctx: Context[ParentSpec, ParentStatus]) -> None:
    child = ctx.apply(CONFIG_MAP.new(ctx.obj.name, data=structs.asdict(ctx.spec)))
    ctx.status.child = child.name


def main(cues: Cues) -> None:
    manager = new_manager(cues)
    manager.add(operator(manager.informers))
    cues.ready()
    manager.run()


if __name__ == "__main__":
    main(Cues())
