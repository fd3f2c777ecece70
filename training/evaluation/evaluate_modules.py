"""Any metric of the `evaluate` library, for `evaluate --metric`."""

import json
from collections.abc import Callable
from typing import Any

import evaluate

from vanilla_transformer.errors import UserError


def load_metric(name: str) -> Callable[[list[str], list[Any]], Any]:
    """Gives a function from hypotheses and references to plain JSON values. A module is code, and is run."""
    try:
        module = evaluate.load(name, keep_in_memory=True)
    except Exception as error:  # a module can raise anything
        raise UserError(f"Cannot load the metric {name}: {' '.join(str(error).split())}") from error

    def compute(hypotheses: list[str], references: list[Any]) -> Any:
        try:
            values = module.compute(predictions=hypotheses, references=references)
        except Exception as error:
            raise UserError(f"The metric {name} failed on these texts: {' '.join(str(error).split())}") from error
        return json.loads(json.dumps(values, default=lambda value: value.tolist()))

    return compute
