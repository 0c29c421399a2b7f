"""Gives the scripts beside it a virtual environment, using nothing but the standard library.

Environments live in the user's cache and not in the checkout: venv, pip and tox each refuse some folder names.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

if sys.platform == "win32":
    sys.exit("These scripts need Linux or macOS. On Windows, run them in WSL.")

import fcntl

ROOT = Path(__file__).resolve().parent.parent
OLDEST_PYTHON = (3, 11)


def workspace() -> Path:
    """A folder for this checkout and this Python. It is safe to delete."""
    digest = hashlib.sha256(os.fsencode(f"{ROOT} {sys.version}")).hexdigest()[:12]
    folder = _cache() / "controller-kit" / f"checkout-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run(name: str, requirements: "list[str]", arguments: "list[str]") -> None:
    """Become the Python of the environment `name`, which is built again whenever the requirements change."""
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Controller Kit needs Python 3.11 or newer, and this is {sys.version.split()[0]}")
    folder = workspace() / name
    python, stamp = folder / "bin" / "python", folder / "requirements"
    wanted = repr(requirements).encode() + (ROOT / "setup.cfg").read_bytes()
    with (workspace() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (python.exists() and stamp.exists() and stamp.read_bytes() == wanted):
            print(f"Installing into {folder}", flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            _call([sys.executable, "-m", "venv", str(folder)], "make a virtual environment (Debian: python3-venv)")
            _call([str(python), "-m", "pip", "install", "--disable-pip-version-check", *requirements], "install")
            stamp.write_bytes(wanted)
    os.chdir(ROOT)
    os.execv(python, [str(python), *arguments])


def run_in_project(*program: str) -> None:
    """Run a script or a module of the checkout, with the kit installed."""
    run("project", ["--editable", ".[testing]"], ["-u", *program, *sys.argv[1:]])


def _cache() -> Path:
    """The user's cache, or a private temporary folder for a user who has none. What is run later uses it too."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    try:
        if cache.is_absolute():
            cache.mkdir(parents=True, exist_ok=True)
            if os.access(cache, os.W_OK):
                return cache
    except OSError:
        pass
    cache = Path(tempfile.gettempdir(), f"controller-kit-{os.getuid()}")
    cache.mkdir(mode=0o700, exist_ok=True)
    if cache.lstat().st_uid != os.getuid():
        sys.exit(f"{cache} is another user's; set XDG_CACHE_HOME to a folder that you can write to")
    os.environ["XDG_CACHE_HOME"] = str(cache)
    return cache


def _call(command: "list[str]", what: str) -> None:
    try:
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    except KeyboardInterrupt:
        sys.exit(130)
    if done.returncode:
        sys.exit(f"{done.stdout.decode(errors='replace')[-3000:]}\nCould not {what}; the cause is above.")
