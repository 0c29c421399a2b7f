"""Four releases of one controller, on its way from v1 to v2. The first argument of the program says which one runs."""

import sys

from kit import CustomResource, Operator
from kit.kinds import CONFIG_MAP
from tests.support.versions import SiteSpec, SiteSpecV1, SiteStatus, SiteStatusV1, site

GROUP = "releases.example.com"
KINDS = {
    1: CustomResource(f"{GROUP}/v1", "Site", spec=SiteSpecV1, status=SiteStatusV1),
    2: site(GROUP, storage_version="v1"),
    3: site(GROUP, deprecated="use v2, which has hosts"),
    4: CustomResource(f"{GROUP}/v2", "Site", spec=SiteSpec, status=SiteStatus),
}


def release(number):
    operator = Operator("sites")

    @operator.controller(KINDS[number], owns=[CONFIG_MAP])
    def sync(ctx):
        hosts = ctx.spec.host if number == 1 else " ".join(ctx.spec.hosts)
        ctx.apply(CONFIG_MAP.new(ctx.obj.name, data={"hosts": hosts, "release": str(number)}))
        if number == 1:
            ctx.status.address = "from the first release"

    return operator


if __name__ == "__main__":
    release(int(sys.argv[1])).main(sys.argv[2:])
