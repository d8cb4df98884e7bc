"""Fingerprints an annotation pipeline that is stored as a folder, since its version number cannot be trusted."""

import hashlib

from nli_spark.storage.locations import Location


def folder_fingerprint(folder: Location) -> str:
    digest = hashlib.sha256()
    for name in folder.file_sizes():
        if not name.rpartition("/")[2].startswith("."):
            digest.update(name.encode() + b"\0" + (folder / name).read_bytes())
    return digest.hexdigest()[:16]
