"""No source files of the two inner crates import each other in a circle.

A name counts as imported from the file that defines it, through any re-exports. Tests do not count.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CRATES = ["crates/dataset/src", "crates/engine/src"]
Module = tuple[str, ...]


def code_of(file: Path) -> str:
    text = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
    return re.sub(r"//.*", "", text)


def paths_in(tree: str) -> Iterator[Module]:
    """The paths in `a::{b, c::{d, e}}`."""
    tree = re.sub(r" as \w+|\s", "", tree)
    if inner := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        spread = ",".join(inner[1] + name for name in inner[2].split(",") if name)
        yield from paths_in(tree[: inner.start()] + spread + tree[inner.end() :])
    else:
        yield from (tuple(path.split("::")) for path in tree.split(",") if path)


class Crate:
    def __init__(self, source: Path) -> None:
        def module_of(file: Path) -> Module:
            parts = file.relative_to(source).with_suffix("").parts
            return tuple(part for part in parts if part not in ("mod", "lib"))

        files = (file for file in source.rglob("*.rs") if not file.stem.endswith("tests"))
        self.code = {module_of(file): code_of(file) for file in files}

    def uses(self, module: Module, prefix: str) -> Iterator[Module]:
        for tree in re.findall(rf"^ *{prefix}use ([^;]*);", self.code[module], re.MULTILINE):
            yield from paths_in(tree)

    def home(self, start: Module, path: Module) -> Module | None:
        """The module that defines what `path` names in the module `start`."""
        here = start
        for step, name in enumerate(path):
            if name in ("crate", "super", "self"):
                here = {"crate": (), "super": here[:-1], "self": here}[name]
            elif (*here, name) in self.code:
                here = (*here, name)
            elif step == 0:
                return None
            else:
                imports = (one for one in self.uses(here, r"(?:pub\S* )?") if one[-1] == name)
                return next((self.home(here, one) for one in imports), here)
        return here

    def imports(self, module: Module) -> dict[Module, set[str]]:
        """The names that it takes from each other module. A mere re-export takes none."""
        rest = re.sub(r"^ *(pub\S* )?(use|mod) [^;]*;", "", self.code[module], flags=re.MULTILINE)
        words = set(re.findall(r"\w+", rest))
        paths = list(self.uses(module, ""))
        paths += [path for path in self.uses(module, r"pub\S* ") if path[-1] in words]
        paths += [tuple(path.split("::")) for path in re.findall(r"\b\w+(?:::\w+)+", rest)]
        found: dict[Module, set[str]] = {}
        for path in paths:
            if (home := self.home(module, path)) is not None and home != module:
                found.setdefault(home, set()).add(path[-1])
        return found


def main() -> None:
    for name in CRATES:
        crate = Crate(ROOT / name)
        try:
            TopologicalSorter({module: crate.imports(module) for module in crate.code}).prepare()
        except CycleError as error:
            circle = " → ".join("::".join(module) or "lib" for module in reversed(error.args[1]))
            sys.exit(f"{name} imports in a circle: {circle}")
    print("no file imports another in a circle")


if __name__ == "__main__":
    main()
