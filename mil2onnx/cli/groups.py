"""The headings under which --help lists the flags."""

import argparse
from typing import Any

_GROUPS = {
    "reading the source": "--function --shape --weights-file --random-weights",
    "size, speed and runtime": "--weights --precision --target --opset --no-optimize",
    "the model's inputs and outputs": "--io --image-io --batch --keep",
    "the model's files": "--single-file --split-data --format --tokenizer",
    "data to run on": "--inputs --fit",
    "where it runs": "--provider --provider-option --threads --runs",
    "verification": "--no-verify --expected --against --seed --tolerance",
    "results": "--outputs --json --report --test-data --reproducer",
}


class GroupedFlags:
    """Adds each of a command's arguments under its heading. A heading with no flag is not shown."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self.parser = parser
        parser.usage = "%(prog)s [options]"  # argparse would list every flag there too
        self.by_flag: dict[str, Any] = {}
        for title, flags in _GROUPS.items():
            self.by_flag |= dict.fromkeys(flags.split(), parser.add_argument_group(title))

    def add(self, name: str, **keywords: Any) -> None:
        if not name.startswith("-"):
            self.parser.usage = f"{self.parser.usage} {keywords['metavar']}"
        self.by_flag.get(name, self.parser).add_argument(name, **keywords)
