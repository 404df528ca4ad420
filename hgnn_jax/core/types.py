"""Names for the types that several layers share. Importing this loads no JAX."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
PyTree: TypeAlias = Any  # whatever JAX can flatten, which Python's types cannot express
Params: TypeAlias = Mapping[str, Any]  # linen's nested mapping, with arrays for leaves
JsonObject: TypeAlias = dict[str, Any]  # as `json.loads` gives it
