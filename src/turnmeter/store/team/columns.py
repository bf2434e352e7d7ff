"""Turns the model's records into Arrow arrays and back, a column at a time, by their declared types.

Arrow's own conversions go a value at a time through dicts, which is ten times slower.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import Any, Final, TypeVar

import pyarrow as pa
from msgspec import NODEFAULT, inspect

T = TypeVar("T")

_SCALARS: Final = {
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.BoolType: pa.bool_(),
    inspect.StrType: pa.string(),
}
_type_info: Final[Callable[[Any], inspect.Type]] = cache(inspect.type_info)


def to_arrow(values: Sequence[object], declared: object) -> pa.Array:
    return _encode(values, _type_info(declared))


def from_arrow(array: pa.Array, declared: type[T]) -> list[T]:
    """A field that the array lacks gets its default, and one that the record lacks is ignored."""
    return _decode(array, _type_info(declared))


def _encode(values: Sequence[Any], kind: inspect.Type) -> pa.Array:
    match kind:
        case inspect.UnionType(types=(inner, _)) if type(inner) in _SCALARS:
            return _encode(values, inner)
        case inspect.UnionType(types=(inner, _)):
            counts = accumulate(value is not None for value in values)
            places = [None if value is None else n - 1 for value, n in zip(values, counts, strict=True)]
            present = _encode([value for value in values if value is not None], inner)
            return present.take(pa.array(places, pa.int32()))
        case inspect.StructType(fields=fields):
            arrays = [_encode(list(map(attrgetter(x.name), values)), x.type) for x in fields]
            return pa.StructArray.from_arrays(arrays, [field.name for field in fields])
        case inspect.ListType(item_type=item) | inspect.VarTupleType(item_type=item):
            return pa.ListArray.from_arrays(_offsets(values), _encode([*chain.from_iterable(values)], item))
        case inspect.DictType(key_type=key, value_type=item):
            keys = _encode([*chain.from_iterable(values)], key)
            items = _encode([x for value in values for x in value.values()], item)
            return pa.MapArray.from_arrays(_offsets(values), keys, items)
        case inspect.EnumType(cls=enum):
            return pa.array([x.value for x in values], pa.string() if issubclass(enum, str) else pa.int64())
    return pa.array(values, _SCALARS[type(kind)])


def _offsets(values: Sequence[Any]) -> pa.Array:
    return pa.array(list(accumulate(map(len, values), initial=0)), pa.int32())


def _decode(array: pa.Array, kind: inspect.Type, default: object = None) -> list[Any]:
    if isinstance(kind, inspect.UnionType):
        return _decode(array, kind.types[0])
    if array.null_count == len(array):
        return [default] * len(array)
    if array.null_count:
        present = iter(_decode(array.drop_null(), kind))
        return [next(present) if valid else default for valid in _numbers(array.is_valid())]
    match kind:
        case inspect.StructType(cls=record, fields=fields):
            records = list(map(record, *(_field(array, field) for field in fields)))
            distinct: dict[Any, Any] = {}  # equal setups become one object, which saves memory and comparing
            return (
                list(map(distinct.setdefault, records, records))
                if record.__struct_config__.frozen
                else records
            )
        case inspect.ListType(item_type=item):
            return _split(array, array.values, item)
        case inspect.VarTupleType(item_type=item):
            return list(map(tuple, _split(array, array.values, item)))
        case inspect.DictType(key_type=key, value_type=item):
            return list(map(dict, map(zip, _split(array, array.keys, key), _split(array, array.items, item))))
        case inspect.EnumType() | inspect.StrType():  # few distinct values, so each is made once
            coded = array.dictionary_encode()
            words = list(map(getattr(kind, "cls", str), coded.dictionary.to_pylist()))
            return list(map(words.__getitem__, _numbers(coded.indices)))
    return _numbers(array)


def _field(array: pa.StructArray, field: inspect.Field) -> list[Any]:
    factory = field.default_factory
    if array.type.get_field_index(field.name) >= 0:
        return _decode(
            array.field(field.name), field.type, field.default if factory is NODEFAULT else factory()
        )
    return [field.default if factory is NODEFAULT else factory() for _ in range(len(array))]


def _split(array: pa.Array, items: pa.Array, kind: inspect.Type) -> list[list[Any]]:
    offsets = array.offsets.to_numpy()
    decoded = _decode(items[offsets[0] : offsets[-1]], kind)
    return [decoded[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]


def _numbers(array: pa.Array) -> list[Any]:
    numbers: list[Any] = array.to_numpy(zero_copy_only=False).tolist()
    return numbers
