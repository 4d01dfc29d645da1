"""MONAI Label's own Python environment. It lies over the present one, so torch is not installed twice."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from filelock import FileLock

from cytosemi.errors import InputError
from cytosemi.training.run_folder import digest

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_WITHOUT_DEPENDENCIES = ("monailabel==0.8.5", "pydicom-seg==0.4.1")
# pydicom-seg imports a module that pydicom 3 merged into another. Our slide reader and MONAI Deploy need pydicom 3.
_PYDICOM_ALIAS = "import sys, pydicom.uid; sys.modules['pydicom._storage_sopclass_uids'] = pydicom.uid\n"


def label_python() -> Path:
    """The environment's interpreter. The first call sets it up, which downloads packages."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cytosemi"
    folder = cache / f"label-{digest([sys.prefix, sys.version, _REQUIREMENTS, _WITHOUT_DEPENDENCIES])[:12]}"
    paths = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    python, is_ready = Path(paths["scripts"]) / "python", folder / "ready"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not is_ready.exists():
            print(f"Setting up MONAI Label in {folder}. This happens once.", flush=True)
            venv.create(folder, clear=True, symlinks=os.name != "nt", with_pip=True)
            below = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
            lines = [f"import site; site.addsitedir({place!a})\n" for place in below]
            Path(paths["purelib"], "below.pth").write_text("".join(lines))
            _install(python, "--requirement", str(_REQUIREMENTS))
            _install(python, "--no-deps", *_WITHOUT_DEPENDENCIES)
            Path(paths["purelib"], "pydicom_seg.pth").write_text(_PYDICOM_ALIAS)
            is_ready.touch()
    return python


def _install(python: Path, *arguments: str) -> None:
    command = [str(python), "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *arguments]
    if subprocess.run([*command, "--disable-pip-version-check"]).returncode:
        raise InputError("pip could not install MONAI Label; its reason is above. Give the same command again.")
