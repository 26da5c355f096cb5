from pathlib import Path

from verify.io.sources import Sources


def read_matrix(path, **options):
    return Sources(Path()).matrix({"file": str(path), **options}).canonical


def read_array(path, **options):
    return Sources(Path()).array({"file": str(path), **options})
