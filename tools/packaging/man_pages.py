"""Documents each command from its --help, so that the documents cannot differ from the programs.

Usage: man_pages.py PROGRAMS_FOLDER MAN_FOLDER    writes a man page for each command
       man_pages.py PROGRAMS_FOLDER --markdown    prints docs/reference/commands.md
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
from typing import Iterator, NamedTuple

OPTION = re.compile(r" +((?:-\w, )?--[\w-]+)(?: (\S+))? +(.*)")
FILES = {
    "gpool": {"$GPOOL_HOME": "Holds your key, the address of your grid, and the state of gpool up. "
                             "The default is $XDG_STATE_HOME/gpool, or ~/.local/state/gpool."},
    "gpool-broker": {"/var/lib/gpool": "The service's key and store.",
                     "/etc/gpool/broker.env": "The service's options.",
                     "/etc/gpool/rules.ini": "The grid's rules."},
    "gpool-worker": {"/var/lib/gpool-worker": "The service's key, its store and its jobs' logs.",
                     "/etc/gpool/worker.env": "The service's options."},
}
DAEMONS = {"gpool-broker": "keep a grid's queue and place its jobs",
           "gpool-worker": "offer a machine to a grid and run its jobs"}
PROGRAMS = {"gpool": "share GPUs among a lab's people", **DAEMONS}
EXIT_STATUS = "The exit status is 0 for success, 1 for a refusal or failure, and 2 for wrong usage."
MARKDOWN_OPENING = f"""# Commands

<!-- tools/packaging/man_pages.py makes this page. To change it, change the programs' help. -->

This page has the `--help` of [`gpool`](#gpool), of each of its commands, and of the daemons
[`gpool-broker`](#gpool-broker) and [`gpool-worker`](#gpool-worker). `sbatch` and the other front
ends are under [Slurm compatibility](slurm.md).

{EXIT_STATUS}
A command that stands for a job, such as `gpool run`, exits with the job's status."""
# A command that has this many of an earlier one's options gets only a list of the differences.
MANY_SHARED_OPTIONS = 20


class Option(NamedTuple):
    flag: str  # such as "-G, --gpus"
    value: str | None
    meaning: str


@dataclass
class Page:
    """The --help of one command, taken apart."""

    words: list[str]  # such as ["gpool", "admin", "invite"]
    purpose: str  # its line in the parent command's help
    synopsis: str  # its usage line, after the words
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

    def options(self) -> list[Option]:
        found = []
        for line in self.groups.get("Options", []):
            if not (option := OPTION.fullmatch(line)):
                sys.exit(f"man_pages.py: cannot read this option of {self.name}: {line}")
            found.append(Option(*option.groups()))
        return found

    def other_groups(self) -> dict[str, list[str]]:
        """The groups that hold neither options nor subcommands, such as the example."""
        return {heading: [line.strip() for line in lines] for heading, lines in self.groups.items()
                if heading != "Options" and heading not in self.commands()}


def read_pages(folder: Path, words: list[str], purpose: str) -> Iterator[Page]:
    """Yields the page of this command, and then those of its subcommands."""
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


def read_all_pages(folder: Path) -> list[Page]:
    return [page for program, purpose in PROGRAMS.items()
            for page in read_pages(folder, [program], purpose)]


def roff(text: str) -> str:
    for plain, escaped in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("~", r"\(ti"):
        text = text.replace(plain, escaped)
    text = re.sub(r"[^\x00-\x7f]", lambda wide: rf"\[u{ord(wide[0]):04X}]", text)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def option_lines(page: Page) -> Iterator[str]:
    for flag, value, meaning in page.options():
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
    for heading, lines in page.other_groups().items():
        yield from (f".SH {heading.upper()}", "\n.br\n".join(map(roff, lines)))


def page_lines(page: Page, version: str, date: str) -> Iterator[str]:
    yield f'.TH {roff(page.name.upper())} {page.section} {date} "{version}" "gpool manual"'
    yield from (".nh", ".ad l", *body_lines(page))
    if page.name in FILES:
        yield from (".SH EXIT STATUS", EXIT_STATUS)
        yield ".SH FILES"
        for path, meaning in FILES[page.name].items():
            yield from (".TP", rf"\fI{roff(path)}\fR", roff(meaning))
    others = ["-".join(page.words[:count]) for count in range(1, len(page.words))]
    yield ".SH SEE ALSO"
    yield ", ".join(rf"\fB{roff(name)}\fR({8 if name in DAEMONS else 1})"
                    for name in others or FILES if name != page.name)
    yield from (".PP", r"The whole manual is in \fIshare/doc/gpool\fR, under gpool's prefix.")


def write_man_pages(programs: Path, folder: Path) -> None:
    version = subprocess.run([programs / "gpool", "--version"], stdout=subprocess.PIPE, text=True,
                             check=True).stdout.strip()
    moment = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    date = time.strftime("%Y-%m-%d", time.gmtime(moment))
    os.umask(0o022)
    for section in "man1", "man8":
        shutil.rmtree(folder / section, ignore_errors=True)
    for page in read_all_pages(programs):
        path = folder / f"man{page.section}/{page.name}.{page.section}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(page_lines(page, version, date)) + "\n")


def markdown(text: str) -> str:
    return re.sub(r"[\\*<$~]", r"\\\g<0>", text)


def markdown_table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row)
             for row in [headings, ["---"] * len(headings), *rows]]
    return "\n".join(f"| {line} |" for line in lines)


def markdown_link(words: list[str]) -> str:
    return f"[`{' '.join(words)}`](#{'-'.join(words)})"


def markdown_options(page: Page, earlier_pages: list[Page]) -> Iterator[str]:
    options = [option for option in page.options() if option.flag != "-h, --help"]
    for earlier in earlier_pages:
        if len(shared := set(options) & set(earlier.options())) >= MANY_SHARED_OPTIONS:
            flags = [option.flag for option in page.options()]
            absent = [f"`{option.flag.split()[-1]}`" for option in earlier.options()
                      if option.flag not in flags]
            options = [option for option in options if option not in shared]
            yield (f"It takes the options of {markdown_link(earlier.words)}"
                   + (f", except for {', '.join(absent)}." if absent else ".")
                   + (" These options are its own:" if options else ""))
            break
    if options:
        yield markdown_table(["Option", "Meaning"],
                             [[f"`{flag} {value}`" if value else f"`{flag}`", markdown(meaning)]
                              for flag, value, meaning in options])


def markdown_blocks(page: Page, earlier_pages: list[Page]) -> Iterator[str]:
    command = " ".join(page.words)
    yield f"{'#' * max(len(page.words), 2)} {command}"
    yield f"    {command} {page.synopsis}".rstrip()
    yield from map(markdown, page.paragraphs)
    for heading, commands in page.commands().items():
        yield markdown_table([heading, "What it does"],
                             [[markdown_link([*page.words, name]), markdown(purpose)]
                              for name, purpose in commands])
    yield from markdown_options(page, earlier_pages)
    for heading, lines in page.other_groups().items():
        yield from (f"{heading}:", "\n".join(f"    {line}" for line in lines))


def print_markdown(programs: Path) -> None:
    pages = read_all_pages(programs)
    blocks = [block for place, page in enumerate(pages)
              for block in markdown_blocks(page, pages[:place])]
    print(MARKDOWN_OPENING, *blocks, sep="\n\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    if sys.argv[2] == "--markdown":
        print_markdown(Path(sys.argv[1]).resolve())
    else:
        write_man_pages(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
