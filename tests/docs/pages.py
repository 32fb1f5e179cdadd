"""The manual's pages, cut into prose and blocks of code. A block's fence says how it is tested:

| Fence | The block |
|---|---|
| `yaml` | Is a manifest, part of a spec, a list of nodes or one node, and passes `weir check` |
| `yaml helm` | Is the chart's values, and fits their schema |
| `yaml other` | Is another program's, and only has to parse |
| `console` | Is run, after the page's earlier ones. `$ ` starts a command, and `…` in its output stands for any text |
| `sh`, or indented | Is not run, but its commands and flags must exist. Queries in it run on the sample tables |
| `sql` | Runs on the sample tables |
| `json`, `python` | Has to parse |

With `file=NAME` in its fence, a block is also saved under that name for the `console` blocks after it.
"""

import re
import shlex
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).parents[2]
CODE = re.compile(
    r"^(?P<margin> *)```(?P<fence>[^`\n]*)\n(?P<fenced>(?:.*\n)*?)(?P=margin)```$|(?<=\n\n)(?P<indented>(?: {4}.*\n)+)",
    re.MULTILINE,
)
SPAN = re.compile(r"(`+)((?:(?!\n\n).)+?)\1(?!`)", re.DOTALL)


@dataclass
class Block:
    page: "Page"
    line: int
    language: str
    labels: list[str]
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file(self):
        return next((label.removeprefix("file=") for label in self.labels if label.startswith("file=")), None)

    def steps(self):
        """Each command of a `console` block, with the output that is shown for it."""
        return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", self.text, re.MULTILINE)

    def commands(self):
        """The words of each simple command in a block of shell."""
        script = "\n".join(command for command, _ in self.steps()) if self.language == "console" else self.text
        return commands(script)


@dataclass
class Page:
    path: Path

    def __str__(self):
        return str(self.path.relative_to(ROOT))

    @cached_property
    def text(self):
        return self.path.read_text()

    @cached_property
    def prose(self):
        return CODE.sub("", self.text)

    @cached_property
    def spans(self):
        """The code within its sentences and tables."""
        return spans(self.prose)

    @cached_property
    def blocks(self):
        found = []
        for match in CODE.finditer(self.text):
            language, *labels = ["sh"] if match["indented"] else match["fence"].split() or ["text"]
            text = textwrap.dedent(match["indented"] or match["fenced"])
            found.append(Block(self, self.text.count("\n", 0, match.start()) + 1, language, labels, text))
        return found

    def rows(self, heading):
        """The cells of each row of the table under a heading."""
        section = re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", self.prose, re.MULTILINE | re.DOTALL)[1]
        lines = [line for line in section.splitlines() if line.startswith("|")][2:]
        return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def spans(text):
    return [" ".join(code.split()) for _, code in SPAN.findall(text)]


def commands(script):
    script = re.sub(r"<<-?'?(\w+)'?(.*)\n(?:.*\n)*?\1$", r"\2", script.replace("\\\n", " "), flags=re.MULTILINE)
    # The lexer would take a comment's line break along with it.
    lexer = shlex.shlex(re.sub(r"(^|\s)# .*", "", script), posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    found = [[]]
    for word in lexer:
        if word and not word.strip(lexer.punctuation_chars):
            found.append([])
        elif found[-1] or not re.match(r"[A-Z_]+=", word):
            found[-1].append(word)
    return [words for words in found if words]


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
SHELLS = ("sh", "bash", "shell", "console")


def blocks(*languages):
    return [block for page in PAGES for block in page.blocks if block.language in languages]
