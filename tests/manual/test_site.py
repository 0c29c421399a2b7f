"""The site's build, on a small repository. These tests run in tox's `manual` environment."""

import re

import pytest

pytest.importorskip("zensical", reason="run these with `scripts/test -e manual`")

import kit.workqueue
from scripts.manual.contents import read_contents
from scripts.manual.errors import ManualError
from scripts.manual.site import prepare, zensical

FILES = {
    "README.md": "# Kit\n\n## Manual\n\n| page | topic |\n|---|---|\n"
    "| [Guide](docs/guide.md) | with [a shop](examples/shop/README.md) |\n| [Reference](docs/reference.md) | names |\n",
    "docs/guide.md": "# Guide\n",
    "docs/reference.md": "# Reference\n\n## `apply`: what - and why?\n",
    "examples/shop/README.md": "# Shop\n",
    "examples/shop/main.py": 'FENCE = """\n```\n[not a link](nowhere.md)\n"""\n',
    ".ci/run": "true\n",
}


@pytest.fixture
def root(tmp_path):
    for path, text in FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    return tmp_path


def build(root, guide, packages=()):
    (root / "docs/guide.md").write_text(f"# Guide\n\n{guide}\n")
    return zensical("build", prepare(root, packages, root / "build"), "--strict")


def test_a_sound_manual_is_built_with_its_sources_diagrams_and_reference(root):
    guide = r"""
[anchor](reference.md#apply-what---and-why) [file](../examples/shop/main.py) [folder](../examples/shop) [hidden][ci]

[ci]: ../.ci/run

`calls[0](../.ci/run)`

| type |
|---|
| `int \| None` |

```mermaid
flowchart LR
    informer --> queue
```
"""

    assert build(root, guide, ["kit.workqueue"]) == 0

    site = root / "build/site"
    article = (site / "docs/guide.html").read_text().partition("<article")[2].partition("</article>")[0]
    targets = re.findall(r'href="([^"#]+)', article)
    anchor, file, folder, hidden, diagram = [(site / "docs" / each).read_text() for each in targets]
    assert 'id="apply-what---and-why"' in anchor
    assert "[not a link](nowhere.md)" in file
    assert "[not a link](nowhere.md)" in folder
    assert ".ci/run" in hidden
    assert diagram.startswith("<svg")
    assert "informer" in diagram
    assert "calls[0](../.ci/run)" in article
    assert "<td><code>int | None</code></td>" in article
    reference = (site / "reference/kit.workqueue.html").read_text()
    assert [name for name in kit.workqueue.__all__ if f'id="kit.workqueue.{name}"' not in reference] == []
    assert re.findall(r'<(?:script|link|img)[^>]*(?:href|src)="(?:https?:)?//[^"]*', reference) == []


@pytest.mark.parametrize(
    ("target", "problem"),
    [("absent.md", "page does not exist"), ("reference.md#absent", "anchor does not exist")],
)
def test_a_link_to_a_missing_page_or_anchor_fails_the_build(root, capfd, target, problem):
    assert build(root, f"[broken]({target})") != 0

    report = capfd.readouterr().err
    assert problem in report
    assert "docs/guide.md" in report


@pytest.mark.parametrize(
    "link",
    [
        "[file](../examples/shop/absent.py)",
        "[folder](../examples/absent/)",
        "![image](absent.svg)",
        "[outside the repository](../..)",
        "[by reference][name]\n\n[name]: absent.py",
        "A stray ` hides nothing.\n\n[file](<absent.py>) `code`",
    ],
)
def test_a_link_to_a_missing_file_fails_the_build(root, link):
    with pytest.raises(ManualError, match=r"docs/guide\.md links to \S+, which is not a file or folder"):
        build(root, link)


def test_the_navigation_follows_the_readmes_table(root):
    assert list(read_contents(root).items()) == [
        ("README.md", "Home"),
        ("docs/guide.md", "Guide"),
        ("examples/shop/README.md", "Example: a shop"),
        ("docs/reference.md", "Reference"),
    ]


@pytest.mark.parametrize("page", ["docs/new.md", "examples/new/README.md"])
def test_a_page_that_the_table_lacks_is_refused(root, page):
    (root / page).parent.mkdir(exist_ok=True)
    (root / page).write_text("# New\n")

    with pytest.raises(ManualError, match=f"Add a link to {page} "):
        read_contents(root)


def test_a_row_whose_page_does_not_exist_is_refused(root):
    (root / "docs/guide.md").unlink()

    with pytest.raises(ManualError, match=r"docs/guide\.md, which does not exist"):
        read_contents(root)
