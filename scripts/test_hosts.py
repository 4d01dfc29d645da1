"""Install cytosemi in a clean environment, and test it against MONAI Label, MONAI Deploy, MLflow and torchrun.

usage: python scripts/test_hosts.py [--keep FOLDER] [pytest's options]

It installs from a git URL first, with no extras, and then from a wheel, with them. That takes 8 GB of disk, in a
temporary folder unless --keep names one to use again. The servers listen on 127.0.0.1 alone.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run_tests(folder: Path, pytest_options: list[str]) -> None:
    variables = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "CC": "false", "CXX": "false", "PYTHONPATH": ""}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # only what is imported gets compiled, and only once
    variables.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))

    def run(*command: object) -> None:
        if subprocess.run(list(map(str, command)), cwd=folder, env=variables).returncode:
            sys.exit(f"Failed: {' '.join(map(str, command))}")

    venv.create(folder / "environment", with_pip=True, symlinks=True)
    python, source, tests = folder / "environment/bin/python", folder / "source.git", ROOT / "tests/hosts"
    pip = python, "-m", "pip", "--quiet", "--disable-pip-version-check"
    pytest = python, "-m", "pytest", "-p", "no:cacheprovider", *pytest_options
    # A repository of the files as they are now, committed or not.
    git = "git", "--git-dir", source, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@localhost"
    run("git", "init", "--quiet", "--bare", source)
    run(*git, "add", "--all")
    run(*git, "commit", "--quiet", "--allow-empty", "--message", "To install")

    run(*pip, "install", "--no-compile", f"git+{source.as_uri()}", "pytest")
    run(*pytest, tests / "test_install.py")
    run(*pip, "uninstall", "--yes", "cytosemi")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    wheel = max(folder.glob("cytosemi-*.whl"), key=lambda path: path.stat().st_mtime)
    run(*pip, "install", "--no-compile", f"{wheel}[deploy,mlflow]")
    run(*pytest, tests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path)
    arguments, pytest_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (arguments.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        run_tests(folder, pytest_options)


if __name__ == "__main__":
    main()
