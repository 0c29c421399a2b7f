import sys
from pathlib import Path

import pytest

from kit.runtime.key_files import private_file


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files in memory")
def test_a_key_goes_through_a_private_folder_if_the_file_in_memory_cannot_be_opened(mocker):
    descriptors = len([*Path("/proc/self/fd").iterdir()])
    mocker.patch.object(Path, "read_bytes", side_effect=PermissionError)

    with private_file(b"key") as file:
        assert (file.read_text(), file.parent.stat().st_mode & 0o777) == ("key", 0o700)

    assert (file.parent.exists(), len([*Path("/proc/self/fd").iterdir()]) <= descriptors) == (False, True)
