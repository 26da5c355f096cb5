"""Tables against the structs that declare them, as an operation from outside would."""

from fractions import Fraction
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
import pytest

from verify.backends.libraries import LIBRARIES
from verify.checking.case import CaseKeys
from verify.errors import InputError
from verify.io.keys import Keys, Positive, convert
from verify.operations.filter.series.casefile import SeriesKeys
from verify.operations.filter.series.functions import FUNCTIONS


class Window(Keys):
    size: Positive | Literal["all"] = 1
    causal: bool = False


class Limits(Keys):
    share: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0


class Pooling(Keys):
    x: Any
    mode: Literal["mean", "max"] = "mean"
    scale: Fraction | None = None
    weights: str | None = None
    axes: list[int] | None = None
    window: Window | None = None
    limits: Limits | None = None


def test_values_from_python_are_converted_and_arrays_are_left_alone():
    x, window = np.ones(3), MappingProxyType({"size": np.uint8(3), "causal": None})
    given = {"mode": np.str_("max"), "scale": np.float32(0.1), "weights": Path("w.npy")}
    keys = convert({"x": x, "window": window, **given}, Pooling)
    assert keys.x is x
    assert (keys.mode, keys.scale, keys.weights) == ("max", Fraction(13421773, 2**27), "w.npy")
    assert keys.window == Window(3, False)
    assert keys.given("axes", "scale", "limits", "window") == ["scale", "window"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None}, "the key 'x' is missing"),
        ({"scal": 1}, "unknown key 'scal'; did you mean 'scale'?"),
        ({"window": {1: 2}}, "window: unknown key '1'; choose from size, causal"),
        ({"size": 2}, "the key 'size' belongs under [window]"),
        ({"limits": {"size": 2}}, "limits: the key 'size' belongs under [window]"),
        ({"window": {"mode": "max"}}, "window: the key 'mode' belongs above [window]"),
        ({"window": np.ones(1)}, "window: expected a table, found array([1.])"),
        ({"mode": "Max"}, "unknown mode 'Max'; did you mean 'max'?"),
        ({"mode": "\ud800"}, "unknown mode '\\ud800'; choose from max, mean"),
        ({"mode": 1}, 'mode: expected "max" or "mean", found 1'),
        ({"weights": 1}, "weights: expected text in quotes, found 1"),
        ({"scale": "1/0"}, "scale: '1/0' divides by zero"),
        ({"axes": 0}, "axes: expected a list, found 0"),
        ({"axes": [0, "1"]}, "axes: Expected `int`, got `str` - at `$[1]`, in [0, '1']"),
        (
            {"window": {"size": True}},
            'window: size: expected an integer of at least 1 or "all", found True',
        ),
        (
            {"limits": {"share": 0}},
            "limits: share: expected a number above 0 and of at most 1, found 0",
        ),
    ],
)
def test_a_message_names_the_key_and_the_cause(changes, message):
    with pytest.raises(InputError) as raised:
        convert({"x": 1} | changes, Pooling)
    assert str(raised.value) == message


@pytest.mark.parametrize(
    ("kind", "key", "known"), [(CaseKeys, "arrays", LIBRARIES), (SeriesKeys, "function", FUNCTIONS)]
)
def test_a_key_offers_every_name_that_is_implemented(kind, key, known):
    literal, _ = get_args(kind.__annotations__[key])
    assert set(get_args(literal)) == set(known)
