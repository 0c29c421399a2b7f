"""The installed kit as a wheel, for a project to carry.

The kit is on no package index. A project that asked one for its name would get nothing, or somebody else's package.
"""

import base64
import hashlib
import importlib.metadata
import zipfile
from pathlib import Path

import click

from kit.runtime import VERSION

WHEEL = f"controller_kit-{VERSION}-py3-none-any.whl"
_INFO = f"controller_kit-{VERSION}.dist-info"
_PACKAGES = ("controllers", "events", "kit")


def write_wheel(folder: Path) -> None:
    files = _code() | {f"{_INFO}/{name}": text.encode() for name, text in _metadata().items() if text}
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{_INFO}/RECORD"] = "".join([*record, f"{_INFO}/RECORD,,\n"]).encode()
    folder.mkdir()
    with zipfile.ZipFile(folder / WHEEL, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date, so that one kit gives one wheel
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


def _code() -> dict[str, bytes]:
    root = Path(__file__).parents[2]
    paths = sorted(path for package in _PACKAGES for path in (root / package).rglob("*"))
    kept = (path for path in paths if path.suffix in (".py", ".json", ".typed", ".in"))
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in kept}


def _metadata() -> dict[str, str | None]:
    # A checkout also has an egg-info folder, which lacks this file.
    installed = [each for each in importlib.metadata.distributions(name="controller-kit") if each.read_text("METADATA")]
    if not installed or installed[0].version != VERSION:
        raise click.ClickException(f"controller-kit {VERSION} is not installed here; install it with pip first")
    copied = {name: installed[0].read_text(name) for name in ("METADATA", "entry_points.txt", "licenses/LICENSE")}
    return copied | {
        "WHEEL": "Wheel-Version: 1.0\nGenerator: controller-kit\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    }


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
