import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cytosemi.errors import InputError
from cytosemi.outputs import OutputFolder


def test_own_files_are_replaced_even_after_the_folder_moves(tmp_path):
    with OutputFolder(tmp_path / "run") as output:
        output.write_text("sub/é.txt", "first")
    (tmp_path / "run").rename(tmp_path / "moved")
    with OutputFolder(tmp_path / "moved") as output:
        output.write_text("sub/é.txt", "second")
    assert (tmp_path / "moved/sub/é.txt").read_text() == "second"


@pytest.mark.parametrize("was_ours", [False, True])
def test_foreign_and_edited_files_are_neither_overwritten_nor_removed(tmp_path, was_ours):
    with OutputFolder(tmp_path) as output:
        if was_ours:
            output.write_text("a.txt", "ours")
        (tmp_path / "a.txt").write_text("theirs")
        with pytest.raises(InputError, match=r"Will not overwrite a\.txt.*--output_dir"):
            output.claim(["new.txt", "a.txt"])
        with pytest.raises(InputError, match="Will not overwrite"):
            output.write_text("a.txt", "again")
        output.remove("a.txt")
    assert (tmp_path / "a.txt").read_text() == "theirs"


def test_own_file_is_removed(tmp_path):
    with OutputFolder(tmp_path) as output:
        output.write_bytes("a.bin", b"1")
        output.remove("a.bin")
    assert not (tmp_path / "a.bin").exists()


def test_second_run_is_refused_until_the_first_closes(tmp_path):
    first = OutputFolder(tmp_path).open()
    with pytest.raises(InputError, match="Another run is writing"):
        OutputFolder(tmp_path).open()
    first.close()
    OutputFolder(tmp_path).open().close()


def test_full_disk_keeps_the_old_file_and_no_half_file(tmp_path):
    with OutputFolder(tmp_path) as output:
        output.write_text("a.nii.gz", "whole")
        with pytest.raises(InputError, match=r"a\.nii\.gz: No space left"), output.writing("a.nii.gz") as path:
            assert path.name.endswith(".nii.gz")
            path.write_text("ha")
            raise OSError(errno.ENOSPC, "No space left on device")
    assert (tmp_path / "a.nii.gz").read_text() == "whole"
    assert not path.exists()


@pytest.mark.parametrize(("moves", "left"), [(False, "old"), (True, "new")])
def test_death_around_the_move_leaves_no_lock_and_no_foreign_file(tmp_path, moves, left):
    script = f"""
import os, pathlib, sys
from cytosemi.outputs import OutputFolder
output = OutputFolder(sys.argv[1]).open()
output.write_text("a.txt", "old")
pathlib.Path.replace = lambda source, target: ({moves} and os.replace(source, target), os._exit(9))
output.write_text("a.txt", "new")
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert (tmp_path / "a.txt").read_text() == left
    with (tmp_path / ".cytosemi/ledger.jsonl").open("a") as ledger:
        ledger.write('\n["cut sh')
    for text in ("later", "last"):
        with OutputFolder(tmp_path) as output:
            output.write_text("a.txt", text)
    assert not list((tmp_path / ".cytosemi/partial").iterdir())


def test_threads_write_at_once(tmp_path):
    names = [f"masks/{index}.txt" for index in range(100)]
    with OutputFolder(tmp_path) as output, ThreadPoolExecutor(4) as pool:
        list(pool.map(output.write_text, names, names))
    with OutputFolder(tmp_path) as output:
        output.claim(names)
    assert [(tmp_path / name).read_text() for name in names] == names


def test_paths_stay_inside(tmp_path):
    with OutputFolder(tmp_path / "run") as output, pytest.raises(ValueError, match="outside"):
        output.write_text("../a.txt", "")


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write .*file"):
        OutputFolder(tmp_path / "file").open()
