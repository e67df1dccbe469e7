"""What the declarations of all tables share."""

from typing import Any

from sqlalchemy import Column, ColumnElement, DateTime, MetaData, Text

metadata = MetaData(naming_convention={"pk": "%(table_name)s_pkey", "ix": "%(table_name)s_%(column_0_name)s"})

# Byte order is fast, and the same on every server.
String = Text(collation="C")
Time = DateTime(timezone=True)

Expression = ColumnElement[Any]
Condition = ColumnElement[bool]


def columns(type_: Any, *names: str) -> list[Column[Any]]:
    """A name that ends in a question mark may be null."""
    return [
        Column(name.rstrip("?"), type_, nullable=name.endswith("?"), autoincrement=False) for name in names
    ]
