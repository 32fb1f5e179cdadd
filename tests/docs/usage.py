"""What `weir --help` says that there is."""

import re
import subprocess
from functools import cache

from harness.weir import binary


def usage(*words):
    return subprocess.run([binary(), *words, "--help"], capture_output=True, text=True, check=True).stdout


@cache
def subcommands():
    return set(re.findall(r"^  ([a-z]+)  ", usage(), re.MULTILINE))


@cache
def flags(*subcommand):
    lines = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)", usage(*subcommand), re.MULTILINE)
    return {flag for line in lines for flag in line if flag}


def flags_among(words):
    return {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)}
