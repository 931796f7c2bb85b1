"""Vectors of float32 for kernels, which LLVM maps to the registers of any processor.

numba's own loops keep their sums in memory. Held in registers, they are several times as fast.
A number beside a vector stands for a vector of that number.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = config.CPU_FEATURES or ("" if config.CPU_NAME else codegen.get_host_cpu_features())
#: Four wide vectors fill half of the registers. A narrow one serves what is left of a row.
WIDE = 64 if "+avx512f" in _FEATURES else 16
NARROW = WIDE // 4
#: Whether the processor multiplies pairs of bfloat16, which does two products in the time of one.
PAIRS = "+avx512bf16" in _FEATURES

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"Vector({lanes})")
        self.lanes = lanes


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> Any:
    """Of ``array.flat[offset]``, where those two are the first arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())


def _call(builder: Any, name: str, result: ir.Type, *arguments: Any, **options: Any) -> Any:
    """One of LLVM's own functions, for the type of the last argument."""
    kind = ir.FunctionType(result, [one.type for one in arguments])
    name = f"llvm.{name}.v{arguments[-1].type.count}f32"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, **options)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """``array.flat[offset : offset + lanes]``, for a constant number of lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(_FLOAT, lanes.literal_value)
        return builder.load(_address(context, builder, signature, arguments, kind), align=4)

    return Vector(lanes.literal_value)(array, offset, lanes), build


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=4)

    return types.none(array, offset, vector), build


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """``array.flat[offset]``, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_data_type(array.dtype)
        return builder.load(_address(context, builder, signature, arguments, kind))

    return array.dtype(array, offset), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Starts to bring the cache line of ``array.flat[offset]``. Any offset is safe."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # To read, soon, data.

    return types.none(array, offset), build


@intrinsic(prefer_literal=True)
def zeros(_: Any, lanes: Any) -> Any:
    kind = ir.VectorType(_FLOAT, lanes.literal_value)
    return Vector(lanes.literal_value)(lanes), lambda *_: kind(None)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = "vector.reduce.fadd"
        return _call(builder, name, _FLOAT, _FLOAT(0), arguments[0], fastmath=("reassoc",))

    return types.float32(vector), build


@intrinsic
def lanes_above(_: Any, vector: Any, floor: Any) -> Any:
    """An integer with a bit for each lane that is above the other vector's."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(vector.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(vector, floor), build


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))


def _lanewise(operation: Callable[..., Any]) -> Any:
    """A function of two operands, of which at least one is a vector."""

    @intrinsic
    def function(_: Any, first: Any, second: Any) -> Any:
        vector = first if isinstance(first, Vector) else second

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def operand(value: Any, kind: Any) -> Any:
                if isinstance(kind, Vector):
                    return value
                number = context.cast(builder, value, kind, types.float32)
                return _spread(builder, number, vector.lanes)

            return operation(builder, *map(operand, arguments, signature.args))

        return vector(first, second), build

    return function


def _define(operation: Callable[..., Any], instruction: str) -> None:
    # "contract" lets a product and a sum become one instruction, and assumes nothing about NaN.
    function = _lanewise(lambda b, x, y: getattr(b, instruction)(x, y, flags=("contract",)))

    @overload(operation)
    def _(x, y):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's.
        if isinstance(x, Vector) or isinstance(y, Vector):
            return lambda x, y: function(x, y)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _exp(builder: Any, x: Any, y: Any) -> Any:
    """``exp(x - y)`` for ``x <= y``, to about 2e-7, as 2 to a whole power times a polynomial."""
    floats, ints = x.type, ir.VectorType(_INT, x.type.count)

    def multiply_add(a: Any, b: Any, number: float) -> Any:
        return _call(builder, "fmuladd", floats, a, b, floats(number))

    power = builder.fmul(builder.fsub(x, y), floats(1.4426950408889634))
    rounded = builder.fadd(power, floats(_ROUNDER))
    rest = builder.fsub(power, builder.fsub(rounded, floats(_ROUNDER)))
    result = floats(_POLYNOMIAL[0])
    for coefficient in _POLYNOMIAL[1:]:
        result = multiply_add(result, rest, coefficient)
    exponent = builder.shl(builder.bitcast(rounded, ints), ints(23))
    result = builder.fmul(result, builder.bitcast(exponent, floats))
    # Later products of smaller results would be subnormal, which is very slow.
    return builder.select(builder.fcmp_ordered("<", power, floats(-60)), floats(0), result)


#: Adding this leaves the nearest whole number, plus the bias of an exponent, in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127
#: Fitted to 2ˣ from -1/2 to 1/2, highest power first.
_POLYNOMIAL = (0.00132186725, 0.00967169794, 0.0555089295, 0.24022238, 0.693146856, 1.0)

exp_difference = _lanewise(_exp)
#: Where either is NaN, these give the second.
maximum = _lanewise(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
minimum = _lanewise(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
#: The second where the first is negative, and 1 elsewhere.
where_negative = _lanewise(
    lambda b, x, y: b.select(b.fcmp_ordered("<", x, x.type(0)), y, x.type(1))
)
#: The second where the first is positive, and 0 elsewhere.
where_positive = _lanewise(
    lambda b, x, y: b.select(b.fcmp_ordered(">", x, x.type(0)), y, x.type(0))
)


def _lanes_at(builder: Any, first: Any, second: Any, places: range) -> Any:
    """Some lanes of two vectors that are laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(places))(list(places)))


def _pack(builder: Any, x: Any, y: Any) -> Any:
    ints = ir.VectorType(_INT, x.type.count)
    low, high = (builder.add(builder.bitcast(one, ints), ints(0x8000)) for one in (x, y))
    pairs = builder.or_(builder.lshr(low, ints(16)), builder.and_(high, ints(-0x10000)))
    return builder.bitcast(pairs, x.type)


def _pack_neighbours(builder: Any, x: Any, y: Any) -> Any:
    even, odd = (_lanes_at(builder, x, y, range(first, 2 * x.type.count, 2)) for first in (0, 1))
    return _pack(builder, even, odd)


#: Each lane holds a lane of the first and one of the second, rounded to bfloat16.
pack = _lanewise(_pack)
#: Each lane holds two neighbours of the vectors laid end to end, rounded to bfloat16.
pack_neighbours = _lanewise(_pack_neighbours)


@intrinsic
def add_product(_: Any, sums: Any, number: Any, vector: Any) -> Any:
    """``sums + number * vector``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, factor, others = arguments
        factors = _spread(builder, factor, sums.lanes)
        return _call(builder, "fmuladd", start.type, factors, others, start)

    return sums(sums, number, vector), build


@intrinsic
def add_pair_products(_: Any, sums: Any, pair: Any, pairs: Any) -> Any:
    """``add_product`` for packed operands, which adds both products. Only with ``PAIRS``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, factor, others = arguments
        floats, ints = ir.VectorType(_FLOAT, 16), ir.VectorType(_INT, 16)
        kind = ir.FunctionType(floats, [floats, ints, ints])
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        factors = _spread(builder, builder.bitcast(factor, _INT), 16)
        parts = []
        for first in range(0, sums.lanes, 16):  # The instruction takes one register.
            lanes = range(first, first + 16)
            part = builder.bitcast(_lanes_at(builder, others, others, lanes), ints)
            before = _lanes_at(builder, start, start, lanes)
            parts.append(builder.call(function, [before, factors, part]))
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [*parts[2:], _lanes_at(builder, parts[0], parts[1], both)]
        return parts[0]

    return sums(sums, pair, pairs), build
