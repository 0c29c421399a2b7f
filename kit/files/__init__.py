"""Objects in users' files, read as kubectl reads them, and written so that kubectl reads them back."""

from kit.files.documents import FileError
from kit.files.output import write_output
from kit.files.printing import difference
from kit.files.reading import Manifest, read_manifests
from kit.files.yaml_text import to_yaml

__all__ = ["FileError", "Manifest", "difference", "read_manifests", "to_yaml", "write_output"]
