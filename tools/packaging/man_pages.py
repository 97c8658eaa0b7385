"""Writes a man page for each command from its --help, so that the two cannot differ.

Usage: man_pages.py PROGRAMS_FOLDER MAN_FOLDER
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

OPTION = re.compile(r" +((?:-\w, )?--[\w-]+)(?: (\S+))? +(.*)")
FILES = {
    "gpool": {"$GPOOL_HOME": "Your key, the grid that you joined, and the state of gpool up. "
                             "By default $XDG_STATE_HOME/gpool, or ~/.local/state/gpool."},
    "gpool-broker": {"/var/lib/gpool": "The service's key and store.",
                     "/etc/gpool/broker.env": "The service's options.",
                     "/etc/gpool/rules.ini": "The grid's rules."},
    "gpool-worker": {"/var/lib/gpool-worker": "The service's key, ledger and jobs' logs.",
                     "/etc/gpool/worker.env": "The service's options."},
}
DAEMONS = {"gpool-broker": "keep a grid's queue and place its jobs",
           "gpool-worker": "offer a machine to a grid and run its jobs"}


@dataclass
class Page:
    words: list[str]
    purpose: str
    synopsis: str
    paragraphs: list[str]
    groups: dict[str, list[str]]  # the indented lines under each heading

    @property
    def name(self) -> str:
        return "-".join(self.words)

    @property
    def section(self) -> int:
        return 8 if self.name in DAEMONS else 1

    def commands(self) -> dict[str, list[list[str]]]:
        """The name and purpose of each subcommand, by heading."""
        if self.synopsis != "COMMAND [OPTIONS]":
            return {}
        return {heading: [line.split(None, 1) for line in lines]
                for heading, lines in self.groups.items() if heading != "Example"}


def read_pages(folder: Path, words: list[str], purpose: str) -> Iterator[Page]:
    text = subprocess.run([folder / words[0], *words[1:], "--help"], stdout=subprocess.PIPE,
                          encoding="utf-8", check=True).stdout
    usage, *blocks = text.strip().split("\n\n")
    page = Page(words, purpose, usage.partition(" ".join(words))[2].strip(), [], {})
    for block in blocks:
        heading, *lines = block.splitlines()
        if heading.endswith(":") and lines and all(line.startswith("  ") for line in lines):
            page.groups[heading[:-1]] = lines
        elif not page.groups:
            page.paragraphs.append(block)
    yield page
    for commands in page.commands().values():
        for name, its_purpose in commands:
            yield from read_pages(folder, [*words, name], its_purpose)


def roff(text: str) -> str:
    for plain, escaped in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("~", r"\(ti"):
        text = text.replace(plain, escaped)
    text = re.sub(r"[^\x00-\x7f]", lambda wide: rf"\[u{ord(wide[0]):04X}]", text)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def option_lines(page: Page) -> Iterator[str]:
    for line in page.groups["Options"]:
        if not (option := OPTION.fullmatch(line)):
            sys.exit(f"man_pages.py: '{' '.join(page.words)} --help' has an odd option: {line}")
        flag, value, meaning = option.groups()
        yield ".TP"
        yield rf"\fB{roff(flag)}\fR" + (rf" \fI{roff(value)}\fR" if value else "")
        yield roff(meaning)


def body_lines(page: Page) -> Iterator[str]:
    yield from (".SH NAME", rf"{roff(page.name)} \- {roff(page.purpose)}", ".SH SYNOPSIS")
    yield rf"\fB{roff(' '.join(page.words))}\fR {roff(page.synopsis)}".rstrip()
    yield from (".SH DESCRIPTION", "\n.PP\n".join(map(roff, page.paragraphs)))
    if page.commands():
        yield ".SH COMMANDS"
    for heading, commands in page.commands().items():
        if heading != "Commands":
            yield f".SS {roff(heading)}"
        for name, purpose in commands:
            yield from (".TP", rf"\fB{roff(f'{page.name}-{name}')}\fR(1)", roff(purpose))
    if "Options" in page.groups:
        yield from (".SH OPTIONS", *option_lines(page))
    for heading, lines in page.groups.items():
        if heading != "Options" and heading not in page.commands():
            yield f".SH {heading.upper()}"
            yield "\n.br\n".join(roff(line.strip()) for line in lines)


def page_lines(page: Page, version: str, date: str) -> Iterator[str]:
    yield f'.TH {roff(page.name.upper())} {page.section} {date} "{version}" "gpool manual"'
    yield from (".nh", ".ad l", *body_lines(page))
    if page.name in FILES:
        yield from (".SH EXIT STATUS", "0, or 1 for a refusal or failure, or 2 for wrong usage.")
        yield ".SH FILES"
        for path, meaning in FILES[page.name].items():
            yield from (".TP", rf"\fI{roff(path)}\fR", roff(meaning))
    others = ["-".join(page.words[:count]) for count in range(1, len(page.words))]
    yield ".SH SEE ALSO"
    yield ", ".join(rf"\fB{roff(name)}\fR({8 if name in DAEMONS else 1})"
                    for name in others or FILES if name != page.name)
    yield from (".PP", r"The whole manual is in \fIshare/doc/gpool\fR, under gpool's prefix.")


def main(programs: Path, folder: Path) -> None:
    version = subprocess.run([programs / "gpool", "--version"], stdout=subprocess.PIPE, text=True,
                             check=True).stdout.strip()
    moment = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    date = time.strftime("%Y-%m-%d", time.gmtime(moment))
    os.umask(0o022)
    for section in "man1", "man8":
        shutil.rmtree(folder / section, ignore_errors=True)
    for program, purpose in {"gpool": "share GPUs among a lab's people", **DAEMONS}.items():
        for page in read_pages(programs, [program], purpose):
            path = folder / f"man{page.section}/{page.name}.{page.section}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(page_lines(page, version, date)) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
