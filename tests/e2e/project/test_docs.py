"""The manual: its site, its links and its examples."""

import json
import re
from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin

import pytest
import yaml

from agents import SINKS
from harness import PROJECT, described, run

pytestmark = pytest.mark.shared
GENERATE = PROJECT / "scripts/generate-docs"
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    run(folder / "content/docs/quiet core", program=GENERATE, cwd="/")
    (folder / "content/docs/quiet core").rename(folder / "content/docs/quietcore")
    (folder / "layouts/_default").mkdir(parents=True)
    for name in "single", "list":
        (folder / f"layouts/_default/{name}.html").write_text("{{ .Title }}{{ .Content }}")
    (folder / "config.toml").write_text('baseURL = "/"\n')
    run("--panicOnWarning", "--source", folder, program="hugo")
    return folder


def test_it_needs_a_destination():
    assert "DESTINATION" in run(program=GENERATE, status=1).stderr
    assert "Not a directory" in run("/dev/null/pages", program=GENERATE, status=1).stderr


def test_every_part_has_a_page_with_its_own_title(site):
    content, matters = site / "content/docs/quietcore", {}
    for path in content.rglob("*.md"):
        matter = matters[str(path.relative_to(content))[:-3]] = yaml.safe_load(
            path.read_text().split("---\n")[1])
        assert list(matter) == ["title", "description", "categories", "tags", "weight"]
        assert all(matter.values()) and matter["weight"] == (40 if path.stem == "_index" else 2)
    parts = {
        "commands": {one["name"].split()[0] for one in described()} - {"hwnoise"},
        "collectors": re.findall(r'\t{ "(\w+)", .*&\1_collector\b',
                                 (PROJECT / "src/agent/collectors/table.c").read_text()),
        **{f"{kind}s": re.findall(rf'{{ "(\w+)", .*&\w+_{kind}\b',
                                  (PROJECT / f"src/agent/{kind}s/{kind}.c").read_text())
           for kind in ("sink", "receiver")}}
    for section, names in parts.items():
        assert {place: matter["title"] for place, matter in matters.items()
                if place.startswith(section)} == {f"{section}/_index": section.capitalize()} | {
            f"{section}/{name}": name for name in names}
    assert {"_index", "manual/_index", "manual/router", "manual/processor", "manual/glossary",
            "manual/tested"} <= set(matters)


def test_the_readmes_table_lists_every_topic_page():
    table = (PROJECT / "README.md").read_text().partition("\n## Manual\n")[2]
    assert set(re.findall(r"\(docs/(\w+\.md)\)", table)) == {
        path.name for path in (PROJECT / "docs").glob("*.md")}


def test_the_differences_from_rtla_are_numbered_for_the_tests_that_refer_to_them():
    table = (PROJECT / "docs/osnoise.md").read_text().partition("\n| # |")[2].partition("\n\n")[0]
    numbers = [row.split("|")[1].strip() for row in table.splitlines()[2:]]
    assert numbers == [str(number + 1) for number in range(len(numbers))]
    names = [name for path in (PROJECT / "tests/e2e").rglob("test_osnoise*.py")
             for name in re.findall(r"def test_(\d+(?:_and_\d+)*)_", path.read_text())]
    assert names and {number for name in names for number in name.split("_and_")} <= set(numbers)


class Links(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.targets, self.anchors = [], {""}
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.targets += [value for name, value in attributes if name in ("href", "src")]
        self.anchors |= {value for name, value in attributes if name == "id"}


def test_every_link_of_the_built_site_leads_to_its_place(site):
    public = site / "public"
    pages = {f"/{path.parent.relative_to(public)}/": Links(path.read_text())
             for path in (public / "docs/quietcore").rglob("index.html")}
    links = [(address, *urldefrag(urljoin(address, target))) for address, page in pages.items()
             for target in page.targets if "://" not in target]
    assert len(pages) > len(PAGES) and len(links) > 150
    assert [(address, target, anchor) for address, target, anchor in links
            if not (anchor in pages[target].anchors if target in pages
                    else (public / target[1:]).is_file())] == []


def examples():
    for page in PAGES:
        for number, text in enumerate(re.findall(r"```json\n(.*?)```", page.read_text(), re.S)):
            yield pytest.param(page.parent.name, text, id=f"{page.stem}-{number}")
    for path in sorted((PROJECT / "examples").glob("*.json")):
        yield pytest.param("examples", path.read_text(), id=path.name)
    config_map = next(yaml.safe_load_all((PROJECT / "examples/kubernetes/agent.yaml").read_text()))
    yield pytest.param("examples", config_map["data"]["config.json"], id="agent.yaml")


@pytest.mark.parametrize("folder, text", examples())
def test_each_example_loads_with_no_key_refused(tmp_path, folder, text):
    parts = json.loads(text) if folder == "collectors" else None
    config = {"main": {"interval": "10s"}, "collectors": parts or {"loadavg": {}}, "sinks": SINKS,
              "router": {}} | ({} if parts else json.loads(text))
    if "collectors-file" in config:
        (tmp_path / config["collectors-file"]).write_text(json.dumps(config.pop("collectors")))
    (tmp_path / "config.json").write_text(json.dumps(config))
    done = run("agent", "--check", "--config", tmp_path / "config.json")
    # An event may be skipped, as this machine need not have it.
    assert not re.search(r"unknown key|this \w+ is skipped|is ignored|error:", done.stderr)
    for section in "collectors", "sinks", "receivers":
        for name in config.get(section, {}):
            assert re.search(rf"(?m)^{section[:-1]} {name}\b", done.stdout)
