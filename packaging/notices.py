"""Prints the licences of the crates in the binary and the npm packages in its console, each text once.

It reads what a build has already fetched. `cargo metadata` would also fetch the crates that only tests use.
"""

import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOTICE = re.compile(r"(?i)(third.party.)?((un)?licen[cs]e|copying|copyright|notice)")
# None of these is compiled in. Zstandard's COPYING is the GPL, which it offers as an alternative to its LICENSE.
UNUSED = re.compile(r"(^|/)(assets|contrib|debian|packaging|perl|tests)/|^zstd/COPYING$")
# For a package that is published with no text of its own.
STANDARD = {"Apache-2.0": ROOT / "LICENSE"} | {it.stem: it for it in (ROOT / "packaging/licences").glob("*.txt")}
# They add a little code of their own to the bundle.
BUNDLERS = ("vite", "rolldown")
PREAMBLE = """\
Weir contains the software that is listed here. The numbers under each package refer to the texts after the list.
The source of each crate is published at crates.io, and of each npm package at npmjs.com, under its name and version.
"""


@dataclass
class Package:
    title: str
    licence: str
    authors: list[str]
    files: dict[str, Path]

    def standard_texts(self) -> dict[str, Path]:
        names = [name for name in re.findall(r"[\w.-]+", self.licence) if name != "OR"]
        if not names or not STANDARD.keys() >= set(names):
            sys.exit(f"{self.title} has no licence text; add that of `{self.licence}` to packaging/licences")
        return {f"the standard text of {name}": STANDARD[name] for name in names}


def notices_in(folder: Path, pattern: str) -> dict[str, Path]:
    found = {str(it.relative_to(folder)): it for it in folder.glob(pattern) if NOTICE.match(it.name) and it.is_file()}
    return {name: found[name] for name in sorted(found) if not UNUSED.search(name)}


def cargo_tree(edges: str) -> set[tuple[str, str]]:
    """Names and versions. Weir's own crates have a path after theirs, so they do not match."""
    command = ["cargo", "tree", "--workspace", "--locked", "--offline", "--prefix=none", f"--edges={edges}"]
    return set(re.findall(r"(?m)^(\S+) v(\S+)$", subprocess.check_output(command, cwd=ROOT, text=True)))


def crates() -> Iterator[Package]:
    # A crate such as `openssl-src` is only a build dependency, but its C is linked.
    sources = {(name, version) for name, version in cargo_tree("normal,build") if name.endswith("-src")}
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    for name, version in sorted(cargo_tree("normal,no-proc-macro") | sources):
        folder = next(home.glob(f"registry/src/*/{name}-{version}"), None) or sys.exit(f"{home} lacks {name} {version}")
        about = tomllib.loads((folder / "Cargo.toml").read_text("utf-8"))["package"]
        yield Package(f"crate {name} {version}", about["license"], about.get("authors", []), notices_in(folder, "**/*"))
    yield Package("Rust's standard library", "MIT OR Apache-2.0", ["The Rust Project Developers"], {})


def npm_packages() -> Iterator[Package]:
    """All that the console needs at run time, of which the bundler may leave some out."""
    for path, locked in json.loads((ROOT / "console/package-lock.json").read_bytes())["packages"].items():
        name, folder = path.rpartition("node_modules/")[2], ROOT / "console" / path
        if name in BUNDLERS or (name and not locked.get("dev") and not name.startswith("@types/")):
            about = json.loads((folder / "package.json").read_bytes())
            author = about.get("author")
            authors = [author["name"] if isinstance(author, dict) else author] if author else []
            yield Package(f"npm {name} {about['version']}", about["license"], authors, notices_in(folder, "*"))


def main() -> None:
    # Texts that differ only in their spacing count as one.
    texts: dict[str, tuple[int, str]] = {}
    lines = [PREAMBLE]
    for package in (*crates(), *npm_packages()):
        lines.append(f"{package.title}: {package.licence}")
        if package.authors and not package.files:
            lines.append(f"    by {', '.join(package.authors)}")
        for name, path in (package.files or package.standard_texts()).items():
            text = path.read_text("utf-8", "replace").strip("\n")
            number, _ = texts.setdefault(" ".join(text.split()), (len(texts) + 1, text))
            lines.append(f"    [{number}] {name}")
    lines += [f"\n======== [{number}] ========\n\n{text}" for number, text in texts.values()]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
