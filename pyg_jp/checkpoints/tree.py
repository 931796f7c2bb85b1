"""A nest of dicts, lists and arrays, as plain JSON and named tensors. Reading it runs no code.

What JSON lacks becomes an object with one key, which begins with `$` and names the type.
"""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.nn.method import Method

_PLAIN = {str, int, float, bool, type(None)}
_CSR = ("data", "indices", "indptr")
#: Types that ids may have: each with the way to text, and the way back.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "$datetime": (datetime.datetime, lambda one: one.isoformat(), datetime.datetime.fromisoformat),
    "$date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "$uuid": (UUID, str, UUID),
    "$decimal": (Decimal, str, Decimal),
    "$bytes": (bytes, bytes.hex, bytes.fromhex),
}


def flatten(value: Any, tensors: dict[str, Tensor], path: str = "") -> Any:
    """`value` for JSON. Its arrays go to `tensors`, named by their place in the nest."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, dict):
        return {key: flatten(one, tensors, f"{path}/{key}") for key, one in value.items()}
    if isinstance(value, list):
        if set(map(type, value)) <= _PLAIN:
            return value
        return [flatten(one, tensors, f"{path}/{place}") for place, one in enumerate(value)]
    if isinstance(value, tuple):
        return {"$tuple": flatten(list(value), tensors, path)}
    if isinstance(value, Method):
        return {"$method": vars(value)}
    if isinstance(value, sp.csr_array):
        parts = {part: getattr(value, part) for part in _CSR}
        return {"$csr": flatten(parts | {"shape": value.shape}, tensors, path)}
    if isinstance(value, Tensor | np.ndarray):
        name = path.removeprefix("/")
        tensors[name] = torch.as_tensor(value)
        return {"$tensor" if isinstance(value, Tensor) else "$array": name}
    for tag, (kind, to_text, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: to_text(value)}
    raise ValueError(
        f"{value!r} cannot be saved, in {path.rpartition('/')[0]}; make ids and the names of "
        "features strings or numbers"
    )


def unflatten(value: Any, tensors: dict[str, Tensor]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(value, list) and not set(map(type, value)) <= _PLAIN:
        return [unflatten(one, tensors) for one in value]
    if not isinstance(value, dict):
        return value
    value = {key: unflatten(one, tensors) for key, one in value.items()}
    match list(value.items()):
        case [("$tuple", items)]:
            return tuple(items)
        case [("$method", constants)]:
            return Method(**constants)
        case [("$tensor", name)]:
            return tensors[name]
        case [("$array", name)]:
            return tensors[name].numpy()
        case [("$csr", parts)]:
            return checked_csr(tuple(parts[part] for part in _CSR), parts["shape"])
        case [(tag, text)] if tag in _AS_TEXT:
            return _AS_TEXT[tag][2](text)
    return value


def checked_csr(parts: tuple[np.ndarray, ...], shape: tuple[int, ...]) -> sp.csr_array:
    """Sparse kernels trust their indices, so those from a file must be checked."""
    matrix = sp.csr_array(parts, shape)
    matrix.check_format()
    return matrix
