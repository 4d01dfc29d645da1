"""Install cytosemi in a clean environment, and test it against MONAI Label, MONAI Deploy, MLflow and torchrun.

usage: python scripts/test_hosts.py [--deploy-python PYTHON] [--keep FOLDER] [pytest's options]

It installs from a git URL, with no extras at first. MONAI Deploy needs Python 3.12 or 3.13, so it gets a second
environment, installed from a wheel. That takes 15 GB of disk, in a temporary folder unless --keep names one to use
again. The servers listen on 127.0.0.1 alone.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS = ROOT / "tests/hosts"


def run_tests(folder: Path, deploy_python: str, pytest_options: list[str]) -> None:
    variables = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "CC": "false", "CXX": "false", "PYTHONPATH": ""}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # only what is imported gets compiled, and only once
    variables.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))

    def run(*command: object) -> None:
        if subprocess.run(list(map(str, command)), cwd=folder, env=variables).returncode:
            sys.exit(f"Failed: {' '.join(map(str, command))}")

    def environment(name: str, base: str) -> tuple[tuple[object, ...], tuple[object, ...]]:
        """Its pip and pytest commands."""
        run(base, "-m", "venv", name)
        python = folder / name / "bin/python", "-m"
        pytest = *python, "pytest", "-p", "no:cacheprovider", *pytest_options
        return (*python, "pip", "--quiet", "--disable-pip-version-check"), pytest

    # A repository of the files as they are now, committed or not.
    source = folder / "source.git"
    git = "git", "--git-dir", source, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@localhost"
    run("git", "init", "--quiet", "--bare", source)
    run(*git, "add", "--all")
    run(*git, "commit", "--quiet", "--allow-empty", "--message", "To install")

    pip, pytest = environment("environment", sys.executable)
    run(*pip, "uninstall", "--yes", "cytosemi")
    run(*pip, "install", "--no-compile", f"git+{source.as_uri()}", "pytest")
    run(*pytest, TESTS / "test_install.py")
    run(*pip, "install", "--no-compile", "cytosemi[mlflow]")
    run(*pytest, TESTS, "--ignore", TESTS / "test_install.py", "--ignore", TESTS / "test_deploy.py")

    pip, pytest = environment("deploy", deploy_python)
    run(*pip, "uninstall", "--yes", "cytosemi")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    wheel = max(folder.glob("cytosemi-*.whl"), key=lambda path: path.stat().st_mtime)
    run(*pip, "install", "--no-compile", f"{wheel}[deploy]", "pytest")
    run(*pytest, TESTS / "test_deploy.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--deploy-python", default="python3.12")
    parser.add_argument("--keep", type=Path)
    arguments, pytest_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (arguments.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        run_tests(folder, arguments.deploy_python, pytest_options)


if __name__ == "__main__":
    main()
