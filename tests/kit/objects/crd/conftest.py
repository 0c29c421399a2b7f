import itertools

import pytest

from kit import Kind
from kit.objects import custom_resource_definition

_numbers = itertools.count()


@pytest.fixture
def install(control_plane):
    """Gives a function that installs a new kind with these types on the real API server, and returns the kind."""

    def install(spec, status=None):
        kind = Kind("declared.example/v1", f"Declared{next(_numbers)}")
        control_plane.install(
            custom_resource_definition(kind, plural=f"{kind.name.lower()}s", spec=spec, status=status)
        )
        return kind

    return install
