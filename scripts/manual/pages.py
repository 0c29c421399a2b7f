"""Copies pages for the site, together with the files that they link to.

Each page keeps its path, so links between pages need no change. Zensical checks those links and their anchors. It
ignores links to other files, so a missing file is refused here, when it cannot be copied.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote

import mermaidx

from scripts.manual.errors import ManualError

# Code is matched too, so that a call such as `handlers["a"](kit)` is not taken for a link.
_CODE_OR_LINK = re.compile(
    r"^ *(?P<fence>`{3,})(?P<language>\w*)[^\n`]*\n(?P<code>.*?)^ *(?P=fence)$"
    r"|(?P<ticks>`+)(?:(?!\n\n).)+?(?P=ticks)"
    r"|(?P<opening>\]\(<?|^\[[^\]\n]+\]: +<?)(?P<target>[^\s<>):#]+)(?=[\s>)#])",
    re.DOTALL | re.MULTILINE,
)
_IMAGES = {".gif", ".jpeg", ".jpg", ".png", ".svg"}


class PageCopier:
    """Copies from the repository at `root` into `folder`.

    `stand_ins` maps a source file to the page of the site that a link to that file leads to.
    """

    def __init__(self, root: Path, folder: Path, stand_ins: Mapping[Path, str]) -> None:
        self._root = root.resolve()
        self._folder = folder
        self._stand_ins = stand_ins

    def copy(self, page: str) -> None:
        original = self._root / page
        diagrams: list[str] = []

        def adapt(found: re.Match[str]) -> str:
            if found["language"] == "mermaid":
                # The theme would fetch Mermaid from a CDN, so the diagram is drawn now.
                diagrams.append(found["code"])
                image = f"{page.removesuffix('.md')}-{len(diagrams)}.svg"
                self.write(image, mermaidx.render(found["code"]).svg())
                return f"[![Diagram; open it to see it at full size]({Path(image).name})]({Path(image).name})"
            if found["ticks"] and found.string.startswith("|", found.string.rfind("\n", 0, found.start()) + 1):
                # In a table, a Git host needs a pipe in code to be escaped. Zensical would show the backslash.
                return found[0].replace("\\|", "|")
            target = found["target"]
            if not target or target.endswith(".md"):
                return found[0]
            source = (original.parent / unquote(target)).resolve()
            if not (source.exists() and self._root in source.parents):
                raise ManualError(f"{page} links to {target}, which is not a file or folder in the repository.")
            return found["opening"] + quote(os.path.relpath(self._root / self._show(source), original.parent))

        self.write(page, _CODE_OR_LINK.sub(adapt, original.read_text(encoding="utf-8")))

    def write(self, path: str, content: str | bytes) -> None:
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def _show(self, source: Path) -> str:
        """Put a linked file or folder into the site, and return its path there."""
        if source in self._stand_ins:
            return self._stand_ins[source]
        path = source.relative_to(self._root).as_posix()
        if source.suffix in _IMAGES:
            self.write(path, source.read_bytes())
            return path
        if source.is_dir():
            files = sorted(each for each in source.rglob("*") if each.is_file() and "__pycache__" not in each.parts)
            body = "".join(f"## `{each.relative_to(source)}`\n\n{_listing(each)}\n" for each in files)
        else:
            body = _listing(source)
        # Zensical leaves out hidden files, such as those in `.github`.
        page = f"source/{path}.md".replace("/.", "/dot-")
        self.write(page, f"---\ntitle: '{path}'\nsearch:\n  exclude: true\n---\n# `{path}`\n\n{body}")
        return page


def _listing(file: Path) -> str:
    text = file.read_text(encoding="utf-8", errors="replace")
    fence = "`" * (3 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{file.suffix.removeprefix('.') or 'text'}\n{text.rstrip()}\n{fence}\n"
