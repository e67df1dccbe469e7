"""Says what is wrong with YAML that somebody typed."""

import yaml


def not_valid_yaml(error: Exception, text: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError):
        return "not valid YAML"
    line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
    # Nobody can see these, and PyYAML blames whatever comes after them.
    hint = ". It has no-break spaces, as if copied from a web page" if "\xa0" in text else ""
    return f"{line}not valid YAML: {error.problem}{hint}"
