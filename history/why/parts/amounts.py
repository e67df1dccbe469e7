"""Amounts of resources, as a sentence has them."""

from history.kubernetes.quantities import format_quantity, is_bytes


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def resource_name(resource: str) -> str:
    return "CPU" if resource == "cpu" else "GPUs" if is_gpu(resource) else resource


def amount(resource: str, value: float) -> str:
    number = format_quantity(resource, value)
    unit = "CPU" if resource == "cpu" else "GPU" if is_gpu(resource) else "Pod" if resource == "pods" else ""
    if unit:
        return f"{number} {unit}{'' if 0 < value <= 1 else 's'}"
    return f"{number} of {resource}" if is_bytes(resource) else f"{number} {resource}"
