"""MkDocs hooks that put into the site what the manual links to outside docs/.

The README becomes the home page, and a linked source file becomes a page that shows it. So the
same relative links work on the site and in the repository.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r'(\]\(|src=")(?![a-z]+:)([^)"#\s]+)')
UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def on_files(files, config):
    waiting, seen = [*PAGES, *DOCS.rglob("*.md")], set()
    while waiting:
        if (path := waiting.pop()) in seen or not path.exists():
            continue
        seen.add(path)
        content = _content(path)
        if path.suffix == ".md" or path.is_dir():
            waiting += [_target(path, link[2]) for link in LINK.finditer(content)]
        if not _is_in_site(path):
            files.append(File.generated(config, _place(path), content=content))
    return files


def on_page_markdown(markdown, page, **_):
    place = page.file.src_uri
    path = next((path for path, own in PAGES.items() if own == place), DOCS / place)
    if place.startswith("source/"):
        path = ROOT / place.removeprefix("source/").removesuffix(".md")
    if path.is_file() and path.suffix != ".md":
        return markdown

    def relinked(link):
        target = os.path.relpath(_place(_target(path, link[2])), Path(place).parent)
        return link[1] + Path(target).as_posix()

    return LINK.sub(relinked, markdown)


def _is_in_site(path):
    return path.is_relative_to(DOCS) and path.is_file() and path.suffix != ".py"


def _target(page, link):
    return ((page if page.is_dir() else page.parent) / link).resolve()


def _place(path):
    """Return where the site has a file or a folder of the repository."""
    if _is_in_site(path):
        return path.relative_to(DOCS).as_posix()
    suffix = "" if path.suffix == ".ipynb" else ".md"
    return PAGES.get(path, f"source/{path.relative_to(ROOT).as_posix()}{suffix}")


def _content(path):
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb" or _is_in_site(path):
        return path.read_bytes()
    title = f"{UNSEARCHED}# `{path.relative_to(ROOT).as_posix()}`\n\n"
    if path.is_dir():
        names = sorted(x.name for x in path.iterdir() if x.name[0] != "." and "cache" not in x.name)
        return title + "".join(f"- [`{name}`]({name})\n" for name in names)
    return f"{title}````{path.suffix[1:]}\n{path.read_text(encoding='utf-8')}````\n"
