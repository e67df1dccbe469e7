"""Imports files: watch streams, dumps, logs and exports."""

from ingest.files.importer import Import, import_file
from ingest.files.records import Damage
from ingest.files.source import RefusedFileError

__all__ = ["Damage", "Import", "RefusedFileError", "import_file"]
