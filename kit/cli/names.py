"""What a new project, its package and its kind are called."""

import keyword
import re
import sys

import click

from kit.objects import name_problem
from kit.objects.names import plural_of

LONGEST_NAME = 63 - len("-system")  # its namespace must be a DNS label
LONGEST_KIND = 63 - len("List")  # and so must the kind of its lists

# A project of such a name would hide a module or a command, or replace a part of the cluster.
_TAKEN = {
    *keyword.kwlist,
    *sys.stdlib_module_names,
    *("controller_kit", "controllers", "events", "kit", "sandbox_controller"),
    *("build", "dist", "manifests", "test", "tests", "vendor", "venv"),
    *("cel_expr_python", "google", "protobuf"),
    *("click", "cryptography", "jsonpatch", "kubernetes", "msgspec", "prometheus_client", "pydantic"),
    *("pyyaml", "rattler", "requests", "socks", "tenacity", "typing_extensions", "urllib3", "websocket", "yaml"),
    *("docker", "etcd", "kubectl", "mypy", "pip", "pytest", "python", "python3", "ruff", "setuptools"),
    *("admin", "cluster_admin", "edit", "view", "kube"),
}
# The API server accepts a CRD with one of these plurals, and then takes its URLs for something else.
_URL_WORDS = ("finalize", "proxy", "status", "watch")


def names_of(folder_name: str, group: str, kind: str, plural: str | None = None) -> dict[str, str]:
    """The values of the template's placeholders."""
    name = _project(folder_name)
    if not re.fullmatch(f"[A-Z][A-Za-z0-9]{{0,{LONGEST_KIND - 1}}}", kind):
        rule = f"a capital letter and then letters or digits, {LONGEST_KIND} in all at most, as in CronTab"
        raise click.BadParameter(f"{kind!r} must be {rule}", param_hint="--kind")
    plural = plural_of(kind) if plural is None else _checked_plural(plural)
    if "." not in group or name_problem(group):
        raise click.BadParameter(f"{group!r} must be a domain in lower case, as in example.com", param_hint="--group")
    if f".{group}".endswith((".k8s.io", ".kubernetes.io")):
        raise click.BadParameter(f"{group!r} is reserved for APIs that Kubernetes has approved", param_hint="--group")
    if name_problem(f"{plural}.{group}"):
        raise click.BadParameter(f"with '{plural}.' before it, it may have 253 characters", param_hint="--group")
    return {"name": name, "package": name.replace("-", "_"), "group": group, "kind": kind, "plural": plural}


def _checked_plural(plural: str) -> str:
    if not re.fullmatch("[a-z]([-a-z0-9]{0,61}[a-z0-9])?", plural):
        rule = "a lower-case letter and then a-z, 0-9 or '-', 63 in all at most and with no '-' last, as in crontabs"
        raise click.BadParameter(f"{plural!r} must be {rule}", param_hint="--plural")
    if plural in _URL_WORDS:
        problem = f"{plural!r} has a meaning in the API server's URLs, so the server could not serve the kind"
        raise click.BadParameter(problem, param_hint="--plural")
    return plural


def _project(folder_name: str) -> str:
    name = re.sub("[-_. ]+", "-", folder_name).lower()
    if not (folder_name.isascii() and re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", name) and len(name) <= LONGEST_NAME):
        rule = f"begin with a letter, end with a letter or digit, and have at most {LONGEST_NAME} of a-z, 0-9 and '-'"
        raise click.BadParameter(f"{folder_name!r} also names the controller, so it must {rule}", param_hint="NAME")
    return f"{name}-controller" if name.replace("-", "_") in _TAKEN else name
