"""Imports files: watch streams, dumps, logs and exports."""

from ingest.files.decoding import RefusedFileError
from ingest.files.importer import Import, import_file
from ingest.files.records import Damage

__all__ = ["Damage", "Import", "RefusedFileError", "import_file"]
