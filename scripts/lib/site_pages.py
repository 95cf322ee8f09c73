"""Turns README.md and docs/ into content for Hugo. Every page's title is its first heading."""

import json
import posixpath
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parents[2]
COMMANDS = "why report top check tune osnoise timerlat cyclictest stat rdt agent".split()
PAGE_WEIGHT, INDEX_WEIGHT = 2, 40
SECTIONS = {
    "commands": "What each command does, with examples, flags and limits.",
    "collectors": "The metrics that the agent can collect.",
    "receivers": "How the agent accepts metrics from other programs.",
    "sinks": "Where the agent can send its metrics.",
    "manual": "Installing and using quietcore, and how it works."}
# Code comes first, so that what looks like a link within it is left alone.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|(?<=\])\(([^()\s]+)\)", re.S)


class Page(NamedTuple):
    title: str
    description: str
    body: str


def place_of(source: Path) -> str:
    """Returns the path of a project file under the destination folder."""
    if source == PROJECT / "README.md":
        return "_index.md"
    if source.suffix != ".md":
        # Hugo publishes only the files that lie beside an _index.md.
        return source.name
    folder = source.parent.name
    if folder == "docs":
        folder = "commands" if source.stem in COMMANDS else "manual"
    return f"{folder}/{source.name}"


def address_of(place: str) -> str:
    return re.sub(r"(_index)?\.md$", "", place)


def read_page(source: Path, copies: set[Path]) -> Page:
    """Reads a page and makes its links relative, so that a site can place the pages anywhere.

    The description is the first sentence. Linked files that are not pages are added to `copies`.
    """
    def relink(match: re.Match[str]) -> str:
        if not match[1] or re.match(r"\w+:|#", match[1]):
            return match[0]
        path, mark, anchor = match[1].partition("#")
        target = (source.parent / path).resolve()
        if not target.is_file():
            sys.exit(f"generate-docs: {source.relative_to(PROJECT)} links to {path}, "
                     "which is not there")
        if target.suffix != ".md":
            copies.add(target)
        address = posixpath.relpath(f"/{address_of(place_of(target))}",
                                    f"/{address_of(place_of(source))}")
        return f"({address}{'/' * (target.suffix == '.md')}{mark}{anchor})"

    text = CODE_OR_LINK.sub(relink, source.read_text(encoding="utf-8"))
    heading = re.search(r"(?m)^#+ +(.*)\n", text)
    body = (text.replace(heading[0], "", 1) if heading else text).lstrip()
    opening = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", " ".join(body.split("\n\n")[0].split()))
    sentence = re.split(r"(?<=\.) ", re.sub(r"`|\*\*", "", opening))[0]
    return Page(heading[1] if heading else source.stem, sentence, body)


def render(place: str, page: Page) -> str:
    section = posixpath.dirname(place)
    is_index = place.endswith("_index.md")
    matter = {"title": page.title, "description": page.description, "categories": ["quietcore"],
              "tags": [section or "quietcore"], "weight": INDEX_WEIGHT if is_index else PAGE_WEIGHT}
    # JSON values are YAML too, whatever they hold.
    lines = [f"{key}: {json.dumps(value)}" for key, value in matter.items()]
    return "\n".join(["---", *lines, "---", "", page.body])


def index_of(section: str, pages: dict[str, Page]) -> Page:
    rows = [f"- [{page.title}]({Path(place).stem}/): {page.description}\n"
            for place, page in pages.items() if place.startswith(f"{section}/")]
    return Page(section.capitalize(), SECTIONS[section], f"{SECTIONS[section]}\n\n{''.join(rows)}")


def main(destination: Path) -> None:
    copies: set[Path] = set()
    sources = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]
    pages = {place_of(source): read_page(source, copies) for source in sources}
    pages |= {f"{section}/_index.md": index_of(section, pages) for section in SECTIONS}
    for place, page in pages.items():
        (destination / place).parent.mkdir(parents=True, exist_ok=True)
        (destination / place).write_text(render(place, page), encoding="utf-8")
    for source in copies:
        shutil.copyfile(source, destination / place_of(source))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1][:1] in ("", "-"):
        sys.exit("generate-docs: name one DESTINATION, the folder for the pages\n"
                 "usage: scripts/generate-docs DESTINATION")
    if Path(sys.argv[1]).resolve().is_relative_to(PROJECT / "docs"):
        sys.exit("generate-docs: DESTINATION must lie outside docs/, which it reads")
    try:
        main(Path(sys.argv[1]))
    except OSError as error:
        sys.exit(f"generate-docs: {error.filename}: {error.strerror}")
