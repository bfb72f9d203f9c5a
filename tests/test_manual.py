"""The links, files and flags that the README, the changelog and docs/ name."""

import re
from pathlib import Path

import pytest
from pytorch_lightning import Trainer

from wce_lightning import COMMANDS, cli
from wce_lightning.arguments.signatures import parameters
from wce_lightning.training import tasks
from wce_lightning.training.multilabel import MultiLabelDataModule
from wce_lightning.training.unlabelled import UnlabelledDataModule

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md"))
}
FLAG = re.compile(r"(?<![\w-])--[a-z]\w*(?:\.\w+)*")
EXAMPLE_FLAGS = {"--model.gamma", "--data.site"}  # of the reader's own classes in extending.md


def anchors(text):
    """The anchors that GitHub gives a page's headings."""
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_and_anchor_resolves():
    links = [(page, link) for page, text in PAGES.items() for link in re.findall(r"\]\((?!http)([^)]+)\)", text)]
    broken = []
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = (page.parent / file).resolve() if file else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text(encoding="utf-8"))):
            broken.append(f"{page.name}: {link}")
    assert links and broken == []


def test_every_file_that_is_named_exists():
    named = re.findall(r"\b(?:experiments|tests|results|wce_lightning)/[\w/]+\.\w+", "\n".join(PAGES.values()))
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.fixture
def flags(capsys):
    """Each command's flags: those of its help, and for training those of every task, data module and the Trainer."""
    known = {}
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            cli.main([command, "--help"])
        known[command] = {*FLAG.findall(capsys.readouterr().out), "--help", "--debug", "--import"}
    owners = [(task, "model") for task in vars(tasks).values() if isinstance(task, type)]
    owners += [(MultiLabelDataModule, "data"), (UnlabelledDataModule, "data"), (Trainer, "trainer")]
    known["fit"] |= {f"--{name}" for owner, section in owners for name in parameters(owner, section)}
    known["cv"] |= known["fit"]
    return known


def test_every_flag_that_is_shown_exists(flags):
    text = "\n".join(PAGES.values()).replace("\\\n", " ")
    shown = {
        (command, flag)
        for command, rest in re.findall(r"\bwce ([a-z]+) ([^`\n&;]*)", text)
        for flag in set(FLAG.findall(rest)) - EXAMPLE_FLAGS
    }
    assert ("scan", "--out") in shown
    assert sorted((command, flag) for command, flag in shown if flag not in flags[command]) == []
    assert set(FLAG.findall(text)) - EXAMPLE_FLAGS - set().union(*flags.values()) == set()
