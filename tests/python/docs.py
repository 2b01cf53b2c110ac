"""Runs the examples in the README and on some pages of the manual.

Every block that is fenced as `sh` or `python` is run, in order: a page's blocks of one language as
one script, in a new directory that holds `examples/`. Fence a block as `console` or `text` to keep
it out. A server is already running, and stands in for 127.0.0.1:8080.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from service import ROOT, binary, serve

PAGES = ["README.md", "docs/tutorial.md", "docs/cli.md", "docs/python.md", "docs/splits.md"]
TIMEOUT_S = 300
SHELL_PRELUDE = """
set -euo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
fitwell() { "$BINARY" "$@"; }
# The binary under test is built already.
cargo() {
    case $1 in
        run) while [[ $1 != -- ]]; do shift; done; shift; fitwell "$@" ;;
        build | install) ;;
        *) return 1 ;;
    esac
}
# Left to itself, curl takes an error for an answer.
curl() { command curl --fail-with-body "$@"; }
"""
INTERPRETERS = {"sh": (["bash", "-c"], SHELL_PRELUDE), "python": ([sys.executable, "-c"], "")}


def run(page: str) -> None:
    text = (ROOT / page).read_text()
    blocks = re.findall(r"^ *```(sh|python)\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)
    if not blocks:
        sys.exit(f"{page} has no examples")
    environment = {k: v for k, v in os.environ.items() if not k.startswith("FITWELL_")}
    environment.update(BINARY=str(binary().resolve()), no_proxy="*")
    with serve() as service, tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(ROOT / "examples", Path(scratch) / "examples")
        for language in dict(blocks):
            interpreter, prelude = INTERPRETERS[language]
            script = "\n".join(code for fence, code in blocks if fence == language)
            script = script.replace("http://127.0.0.1:8080", service.url)
            ran = subprocess.run(
                [*interpreter, prelude + script],
                cwd=scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=TIMEOUT_S,
            )
            if ran.returncode:
                sys.exit(f"{ran.stdout}\n{ran.stderr}\nan example in {page} failed")
    print(f"{page}: {len(blocks)} blocks ran")


if __name__ == "__main__":
    for page in sys.argv[1:] or PAGES:
        run(page)
