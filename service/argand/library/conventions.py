"""What scikit-learn and River ask of an estimator, written out so that Argand needs neither library.

A class that derives from `Estimator` is a dataclass whose fields are its parameters.
"""

import copy
import dataclasses
import pickle
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self


@dataclasses.dataclass(eq=False, repr=False)
class Estimator:
    def __post_init__(self) -> None:
        # River's pipelines accept only subclasses of its own classes. Before 0.28, tables had a class of their own.
        if river := sys.modules.get("river.base"):
            getattr(river, "MiniBatchTransformer", river.Transformer).register(type(self))

    def __repr__(self) -> str:
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        given = [
            f"{name}={value!r}" for name, value in self.get_params().items() if repr(value) != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    # scikit-learn

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"{min(unknown)!r} is not one of the settings {', '.join(self.get_params())}")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def set_output(self, *, transform: Literal["default", "pandas", "polars"] | None = None) -> Self:
        """Choose whether `transform` returns an array or a frame."""
        if transform not in ("default", "pandas", "polars", None):
            raise ValueError(f"transform must be 'default', 'pandas' or 'polars', and not {transform!r}")
        if transform:
            self._sklearn_output_config = {"transform": transform}  # `sklearn.clone` copies this attribute.
        return self

    def _output_library(self) -> str:
        default = sys.modules["sklearn"].get_config()["transform_output"] if "sklearn" in sys.modules else "default"
        return str(getattr(self, "_sklearn_output_config", {}).get("transform", default))

    def _not_fitted(self) -> ValueError:
        error: type[ValueError] = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)
        return error(f"this {type(self).__name__} has learned nothing yet: call fit or partial_fit first")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type="clusterer",
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(),
            input_tags=InputTags(allow_nan=True),
        )

    # River

    def clone(self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """Return an estimator with the same settings. It has learned nothing, unless `include_attributes` is set."""
        clone = copy.deepcopy(self) if include_attributes else type(self)(**self.get_params())
        return clone.set_params(**new_params or {})

    def mutate(self, new_attrs: Mapping[str, Any]) -> None:
        self.set_params(**new_attrs)

    def __or__(self, step: Any) -> Any:
        """Start a River pipeline."""
        from river.compose import Pipeline

        Estimator.__post_init__(self)  # River may have been imported since this estimator was made.
        return step.__ror__(self) if isinstance(step, Pipeline) else Pipeline(self, step)

    _supervised = _is_stochastic = False

    @property
    def _tags(self) -> set[str]:
        return set()

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(self.get_params())

    @property
    def _raw_memory_usage(self) -> int:
        return len(pickle.dumps(self))

    def _get_params(self) -> dict[str, Any]:
        return self.get_params()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}

    def _unit_test_skips(self) -> set[str]:
        # `predict_many` returns an array with −1 for no cluster, where River would have a series with None.
        return {"check_predict_many_matches_predict_one"}
