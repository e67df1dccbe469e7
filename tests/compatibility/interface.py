"""The public interface as a set of lines, each a thing that a user's program may rely on."""

import click
import psycopg

from api.openapi import document
from cli.main import main


def interface(database_url):
    return {*_routes(), *_fields(), *_commands(main, "kueue-history"), *_views(database_url)}


def _routes():
    for path, operations in document()["paths"].items():
        operation = operations["get"]
        required = [each["name"] for each in operation["parameters"] if each.get("required")]
        yield f"GET {path} is {operation['operationId']}, and requires {sorted(required)}"
        for media_type, content in operation["responses"]["200"]["content"].items():
            yield f"GET {path} answers {media_type} {_type(content['schema'])}"
        for parameter in operation["parameters"]:
            schema = parameter["schema"]
            yield f"GET {path} takes {parameter['name']}, by default {schema.get('default')}"
            yield from (f"GET {path} takes {parameter['name']}={value}" for value in schema.get("enum", ()))


def _fields():
    for name, schema in document()["components"]["schemas"].items():
        for field, shape in schema.get("properties", {}).items():
            yield f"{name}.{field} is {_type(shape)}"
        yield from (f"{name}.{field} is always there" for field in schema.get("required", ()))


def _type(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(sorted(map(_type, schema["anyOf"])))
    inner = schema.get("items") or schema.get("additionalProperties")
    own = schema.get("format") or schema.get("type") or ("string" if "enum" in schema else "anything")
    return f"{own} of {_type(inner)}" if inner else own


def _commands(command, path):
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from _commands(command.get_command(None, name), f"{path} {name}")
        return
    yield f"{path} requires {sorted(each.opts[0] for each in command.params if each.required)}"
    for parameter in command.params:
        yield from (f"{path} takes {flag}" for flag in parameter.opts)
        yield from (
            f"{path} takes {parameter.opts[-1]} {value}" for value in getattr(parameter.type, "choices", ())
        )
        if parameter.envvar:
            yield f"{path} reads {parameter.envvar}"


def _views(database_url):
    sql = """SELECT table_name, ordinal_position, column_name, udt_name
             FROM information_schema.columns WHERE table_schema = 'reporting'"""
    with psycopg.connect(database_url) as connection:
        for view, position, column, type_ in connection.execute(sql):
            yield f"reporting.{view}.{column} is column {position}, a {type_}"
