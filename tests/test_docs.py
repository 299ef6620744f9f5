import re
import shlex
import shutil
from pathlib import Path

import cv2
import pytest
import typer
from typer.testing import CliRunner

from marine_perception import load_config
from marine_perception.cli.app import build_app
from marine_perception.inference.self_test import create_test_image

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/marine_perception"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMMAND = re.compile(r"^marine-perception (.*)$", re.MULTILINE)


def read_page(path):
    return (ROOT / path).read_text(encoding="utf-8")


def find_commands(text):
    return [shlex.split(line, comments=True) for line in COMMAND.findall(text)]


def find_code_blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def find_code_spans(text):
    return re.findall(r"`([^`\n]+)`", text)


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)$", read_page(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def read_table_column(page, heading, column_index):
    """Return the code spans in each row of one column of the table under `heading`."""
    section = read_page(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line.split("|")[1:] for line in section.splitlines() if line.startswith("|")]
    return [find_code_spans(row[column_index]) for row in rows[2:]]


def write_video(path):
    image = cv2.resize(create_test_image().source, (640, 360))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (640, 360))
    for shift_px in range(5):
        writer.write(cv2.copyMakeBorder(image[:, shift_px:], 0, 0, 0, shift_px, cv2.BORDER_REPLICATE))
    writer.release()


def run_page_commands(page):
    write_video("video.mp4")
    shutil.copy(ROOT / "config/default.yaml", "boat.yaml")
    for arguments in find_commands(read_page(page)):
        result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output


def test_readme_commands_in_order_write_video_and_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page_commands("README.md")
    assert Path("results/annotated.mp4").exists() and Path("results/report.html").exists()
    assert "no_calibration" in Path("results/coverage.jsonl").read_text()
    assert "no_calibration" not in Path("ranges/coverage.jsonl").read_text()


def test_getting_started_commands_in_order_give_camera_tracks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page_commands("docs/getting-started.md")
    assert '"camera"' in Path("results/tracks.jsonl").read_text()


def test_documented_commands_use_only_existing_options():
    commands = typer.main.get_command(build_app()).commands
    command_lines = [arguments for page in PAGES for arguments in find_commands(read_page(page))]
    assert len(command_lines) > 20
    for name, *arguments in command_lines:
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word.strip("[]") for word in arguments if word.lstrip("[").startswith("--")} <= options, name


def test_cli_page_lists_every_run_option():
    run_command = typer.main.get_command(build_app()).commands["run"]
    options = {option for parameter in run_command.params for option in parameter.opts if option.startswith("--")}
    assert options <= {span.split()[0] for span in find_code_spans(read_page("docs/cli.md"))}


def test_documented_yaml_examples_are_valid_parameter_files(tmp_path):
    examples = [block for page in PAGES for block in find_code_blocks(read_page(page), "yaml")]
    assert len(examples) >= 5
    for example in examples:
        (tmp_path / "boat.yaml").write_text(example, encoding="utf-8")
        assert load_config(tmp_path / "boat.yaml") != load_config(None), example


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_and_paths_exist(page):
    text = read_page(page)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists() and (not anchor or anchor in find_anchors(path)), (target, anchor)
    for path in re.findall(r"\b(?:benchmarks|scripts|config|tests)/[\w./-]*\.\w+|(?<=`)\w+/[\w/]+\.py(?=`)", text):
        assert (ROOT / path).exists() or (PACKAGE / path).exists(), path


def test_source_references_to_pages_exist():
    patterns = ["src/**/*.py", "src/**/*.md", "benchmarks/*.py", "launch/**/*.py", "msgs/msg/*", "config/*", "docker/*"]
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    references = {page for path in paths for page in re.findall(r"\bdocs/[\w-]+\.md", read_page(path))}
    assert references and references <= {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}


def test_readme_lists_every_docs_page():
    targets = re.findall(r"^\| \[[^]]+\]\(docs/([\w-]+\.md)\) \|", read_page("README.md"), re.MULTILINE)
    assert set(targets) == {page.name for page in ROOT.glob("docs/*.md")}


def test_messages_page_names_every_message_and_field():
    documented_names = set(find_code_spans(read_page("docs/messages.md")))
    for path in ROOT.glob("msgs/msg/*.msg"):
        field_names = re.findall(r"^[\w/]\S* (\w+)", read_page(path), re.MULTILINE)
        assert field_names and {path.stem, *field_names} <= documented_names, path.name


def test_development_page_packages_match_disk():
    documented_names = {name for row in read_table_column("docs/development.md", "Packages", 0) for name in row}
    module_names = {path.name for path in PACKAGE.glob("[!_]*.py")}
    package_names = {f"{path.parent.name}/" for path in PACKAGE.glob("*/__init__.py")}
    assert documented_names == {*module_names, *package_names, "models/"}


def test_development_page_package_order_matches_import_layers():
    rows = read_table_column("docs/development.md", "Packages", 0)
    documented_layers = [" | ".join(name.removesuffix(".py").removesuffix("/") for name in row) for row in rows]
    contract = re.search(r"^layers = \[\n(.*?)\]", read_page("pyproject.toml"), re.DOTALL | re.MULTILINE)[1]
    assert ["__main__", *documented_layers] == [*re.findall(r'"(.*)"', contract), "models"]


def test_development_page_repository_directories_match_disk():
    documented_names = {name for row in read_table_column("docs/development.md", "Repository", 0) for name in row}
    ignored_names = {line.strip("/") for line in read_page(".gitignore").splitlines()} | {"src"}
    directories = [path for path in ROOT.glob("[!.]*") if path.is_dir() and path.name not in ignored_names]
    directories += [path.parent for path in ROOT.glob("src/*/__init__.py")]
    assert documented_names == {f"{path.relative_to(ROOT)}/" for path in directories}
