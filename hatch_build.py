"""The build hook that bundles the page of `geoppd review` from web/.

A build that cannot make the page still succeeds, and leaves the reason where `geoppd review` will show it.
"""

import hashlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# npm's own patience would hold up a build without a network for minutes.
INSTALL = "ci --omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund --fetch-retries=0 --fetch-timeout=30000"
MOST_SECONDS = 300


class NotBuiltError(Exception):
    """Why there is no page, as a sentence for the user."""


class PageHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        web, static = Path(self.root, "web"), Path(self.root, "geoppd/review/static")
        stamp, digest = static / "sources.sha256", digest_of(web)
        # So an sdist, which holds the page, installs without Node.js.
        if stamp.exists() and stamp.read_text(encoding="utf-8") == digest:
            return
        try:
            bundle(web, static)
            stamp.write_text(digest, encoding="utf-8")
        except NotBuiltError as error:
            # A page from other sources would not fit this server.
            shutil.rmtree(static, ignore_errors=True)
            static.mkdir(parents=True, exist_ok=True)
            (static / "not-built.txt").write_text(str(error), encoding="utf-8")
            self.app.display_warning(f"{error} Every command but `geoppd review` will work.")


def sources_in(web: Path) -> list[Path]:
    return sorted(path for path in (*web.glob("[!.]*"), *web.glob("src/**/[!.]*")) if path.is_file())


def digest_of(web: Path) -> str:
    digest = hashlib.sha256()
    for path in sources_in(web):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def bundle(web: Path, static: Path) -> None:
    package = json.loads((web / "package.json").read_text(encoding="utf-8"))
    least = int(package["engines"]["node"].removeprefix(">="))
    found = run("node", "--version", folder=web)
    if int(found.removeprefix("v").partition(".")[0]) < least:
        raise NotBuiltError(f"The page needs Node.js {least} or newer to be built, and found {found}.")
    # In a copy, so that a contributor's node_modules keeps its linters.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "web")
        shutil.copytree(web, copy, ignore=shutil.ignore_patterns("node_modules"))
        run("npm", *INSTALL.split(), folder=copy)
        run("node", "build.ts", str(static.resolve()), folder=copy)


def run(program: str, *arguments: str, folder: Path) -> str:
    if (path := shutil.which(program)) is None:
        raise NotBuiltError(f"The page is built with Node.js, and `{program}` was not found.")
    try:
        return subprocess.run(
            [path, *arguments],
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=True,
            timeout=MOST_SECONDS,
        ).stdout.strip()
    except subprocess.CalledProcessError as error:
        said = " ".join(error.stderr.split())[:300]
        raise NotBuiltError(f"`{program} {arguments[0]}` failed while the page was built: {said}") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NotBuiltError(f"`{program} {arguments[0]}` did not finish: {error}") from error
