"""Reads the templates, envs and Secrets in a command's files, and reports the errors in them."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence

from controllers.sandbox.cli.common import tell
from controllers.sandbox.env.field_checks import field_warnings, invalid_max_unavailable
from controllers.sandbox.env.preview import PreviewFailure
from controllers.sandbox.env.problems import override_of, summarise
from controllers.sandbox.env.pull_secret import PREFIX
from controllers.sandbox.env.snapshots import SNAPSHOT_OUTDATED
from controllers.sandbox.env.spec import template_name
from controllers.sandbox.env.status import is_told
from controllers.sandbox.kinds import API_VERSION, ENV, POOL, SECRET, TEMPLATE, schemas
from controllers.sandbox.settings import Settings
from kit import Object
from kit.files import FileError, Manifest, read_manifests

# The envs and templates stay in memory, where one key or value can take 400 bytes.
MOST_VALUES = 2_000_000


class _TooManyValuesError(Exception):
    pass


class Files:
    """The objects in the files.

    An error is printed on standard error and sets `failed`. The remaining objects are still read.
    """

    def __init__(self, sources: Sequence[str], namespace: str, settings: Settings, *, recursive: bool) -> None:
        self.templates: dict[str, Object] = {}
        self.envs: dict[str, Object] = {}
        self.secrets: set[str] = set()
        self.failed = False
        self._namespace = namespace
        self._settings = settings
        self._manifests: dict[str, Manifest] = {}
        self._unreadable_templates: set[str] = set()
        self._values = 0
        try:
            self._take_sources(sources, recursive)
        except _TooManyValuesError as error:
            # The rest of the input may hold a template or a later version of an object, so no part of it is used.
            self.fail(str(error))
            self.templates, self.envs, self.secrets = {}, {}, set()
        for obj in (*self.templates.values(), *self.envs.values()):
            for path, message in field_warnings(obj, settings):
                self.warn(f"{self._manifests[str(obj)].where(*path)}: {obj}: {message}")

    def fail(self, text: str) -> None:
        self.failed = True
        tell(text)

    def warn(self, text: str) -> None:
        tell(f"warning: {text}")

    def report(self, failures: Iterable[PreviewFailure], *, absent: str) -> None:
        """Print each failure with the wording of the env's Event. `absent` describes a template that was not found."""
        alike: dict[object, list[PreviewFailure]] = {}
        for failure in failures:
            alike.setdefault((failure.env.key, failure.problem), []).append(failure)
        for group in alike.values():
            env, problem, _, place = group[0]
            if place:
                [problem] = summarise((each.name, each.problem) for each in group)
            message = problem.message
            if problem.reason == "TemplateNotFound":
                unreadable = template_name(env) in self._unreadable_templates
                message = message.replace("does not exist", "cannot be read" if unreadable else absent)
            text = f"{self._where(group[0])}{env}: {problem.reason}: {message}"
            if problem.reason == SNAPSHOT_OUTDATED:
                self.warn(text)
            elif env.key not in self.envs and is_told(env, problem):
                self.warn(f"{text} (as its status says already)")
            else:
                self.fail(text)

    def as_written(self, obj: Object) -> Object:
        """Return the object as the file has it, with its nulls and without defaults."""
        return self._manifests[str(obj)].to_object()

    def has_unreadable_template(self, env: Object) -> bool:
        return template_name(env) in self._unreadable_templates

    def _refuse(self, error: FileError) -> None:
        for problem in error.problems:
            self.fail(problem)

    def _take_sources(self, sources: Sequence[str], recursive: bool) -> None:
        empty = [source for source in sources if not self._take_all(source, recursive)]
        if empty and not self.failed:
            names = ", ".join("standard input" if each == "-" else each for each in empty)
            (self.fail if len(empty) == len(sources) else self.warn)(f"there is no object in {names}")

    def _take_all(self, source: str, recursive: bool) -> bool:
        """Read every object in `source`, and return whether there was any."""
        manifest = None
        for manifest in read_manifests(source, recursive=recursive, on_error=self._refuse):
            try:
                self._take(manifest)
            except FileError as error:
                self._refuse(error)
        return manifest is not None

    def _take(self, manifest: Manifest) -> None:
        kind = (manifest.api_version, manifest.kind_name)
        if kind == (API_VERSION, ENV.name):
            self._keep(self.envs, self._read_env(manifest), manifest)
        elif kind == (API_VERSION, TEMPLATE.name):
            try:
                self._keep(self.templates, self._read(manifest, namespaced=False), manifest)
            except FileError:
                self._unreadable_templates.add(manifest.name)
                self.templates.pop(manifest.name, None)
                raise
            self._unreadable_templates.discard(manifest.name)
        elif kind == (SECRET.api_version, SECRET.name) and manifest.name.startswith(PREFIX):
            self.secrets.add(f"{manifest.to_object().namespace or self._namespace}/{manifest.name}")
        else:
            _refuse_misspelling(manifest)

    def _read(self, manifest: Manifest, *, namespaced: bool) -> Object:
        obj = manifest.to_object(schemas()[manifest.kind_name])
        self._values += _count_values(obj)
        if self._values > MOST_VALUES:
            raise _TooManyValuesError(
                f"{manifest.where()}: the envs and templates have more than the limit of {MOST_VALUES:,} keys and "
                "values in all; give fewer at a time"
            )
        obj.pop("status", None)
        namespace = obj.metadata.pop("namespace", None) or self._namespace
        return obj | {"metadata": obj.metadata | {"namespace": namespace}} if namespaced else obj

    def _read_env(self, manifest: Manifest) -> Object:
        env = self._read(manifest, namespaced=True)
        if invalid := list(invalid_max_unavailable(env, self._settings.cluster_id)):
            raise FileError(*(f"{manifest.where(*path)}: {env}: {message}" for path, message in invalid))
        return env

    def _keep(self, kept: dict[str, Object], obj: Object, manifest: Manifest) -> None:
        if kept.get(obj.key, obj) != obj:
            self.warn(f"{manifest.where()}: {obj} replaces the one at {self._manifests[str(obj)].where()}")
        kept[obj.key], self._manifests[str(obj)] = obj, manifest

    def _where(self, failure: PreviewFailure) -> str:
        env, problem, _, place = failure
        if (manifest := self._manifests.get(str(env))) is None:
            return ""
        path = ("spec", "clusters", *place)
        if problem.reason == "TemplateNotFound":
            path = ("spec", "templateRef", "name")
        elif override := override_of(problem):
            path = ("spec", "overrides", override)
        return f"{manifest.where(*path)}: "


def _count_values(value: object) -> int:
    if isinstance(value, dict):
        return 1 + len(value) + sum(map(_count_values, value.values()))
    return 1 + sum(map(_count_values, value)) if isinstance(value, list) else 1


def _refuse_misspelling(manifest: Manifest) -> None:
    """Raise an error for a misspelled List, sandbox kind or apiVersion, which would otherwise be skipped."""
    names = {each.name.lower(): each.name for each in (ENV, TEMPLATE, POOL)}
    given, api_version = (
        unicodedata.normalize("NFKC", each[:100]) for each in (manifest.kind_name, manifest.api_version)
    )
    if api_version == "v1" and manifest.kind_name != "List" and given.lower().strip(" .") == "list":
        raise FileError(f"{manifest.where('kind')}: kind: there is no {given}; did you mean List?")
    near = difflib.get_close_matches(given.lower(), names, n=1, cutoff=0.85)
    if not near or (kind := names[near[0]]) == POOL.name:
        return
    group = api_version.lower().rpartition("/")[0]
    if manifest.api_version == API_VERSION:
        raise FileError(f"{manifest.where('kind')}: kind: there is no {manifest.kind_name}; did you mean {kind}?")
    if not group or difflib.get_close_matches(group, [ENV.group], cutoff=0.8):
        raise FileError(f"{manifest.where('apiVersion')}: apiVersion: that of a {kind} is {API_VERSION}")
