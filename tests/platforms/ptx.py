"""An interpreter for the PTX that LLVM writes of our kernels. It knows nothing of a card's timing.

Each register is an array with an entry for every thread. The threads that have reached one basic
block run it together. It is stricter than a card: it checks the bounds and the alignment of every
access, unwritten memory holds NaN, and an approximate result is wrong by up to 2 ulp.
"""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

SEGMENT = 2**32
"""Array number i has the global addresses from (i + 1) times this."""
UNWRITTEN = 0xFF
OPERATIONS = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "cvta": np.copy,
    "div": np.divide,
    "fma": lambda a, b, c: (a.astype(np.longdouble) * b + c).astype(a.dtype),
    "mad": lambda a, b, c: a * b + c,
    "max": np.fmax,
    "min": np.fmin,
    "mov": np.copy,
    "mul": np.multiply,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "rcp": np.reciprocal,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "sqrt": np.sqrt,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}
COMPARISONS = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


class Instruction(NamedTuple):
    """As in `@%p1 add.ftz.f32 %r3, %r1, %r2;`. The last of the flags is the type."""

    guard: str | None
    opcode: str
    flags: list[str]
    operands: list[str]


class Block(NamedTuple):
    instructions: list[Instruction]
    guard: str | None
    taken: str | None
    """The label to go to, or None to return. Where a guard is false, `following` is next."""
    following: str | None


def launch(code, arrays, blocks, threads):
    """Run the kernel, whose parameters are the addresses of `arrays`. It writes into them."""
    machine, program = Machine(code, arrays, blocks, threads), basic_blocks(code)
    order = {label: place for place, label in enumerate(reverse_postorder(program))}
    waiting = {"entry": np.arange(blocks * threads)}
    with np.errstate(all="ignore"):
        while waiting:
            # The threads that are furthest behind go first, so that they join the others again.
            label = min(waiting, key=order.get)
            block, machine.active = program[label], waiting.pop(label)
            for instruction in block.instructions:
                machine.execute(instruction)
            takes = machine.holds(block.guard)
            for target, chosen in ((block.taken, takes), (block.following, ~takes)):
                if target and chosen.any():
                    others = waiting.get(target, machine.active[:0])
                    waiting[target] = np.concatenate([others, machine.active[chosen]])


def basic_blocks(code):
    body = re.sub(r"//.*", "", code[code.index("{", code.index(".entry")) :])
    program, label, instructions = {}, "entry", []
    statement = r"^(\S+):|^\s+(?:@(\S+)\s+)?([a-z][\w.]*)\s*(.*);"
    for number, (named, guard, name, operands) in enumerate(re.findall(statement, body, re.M)):
        opcode, *flags = name.split(".")
        if named or opcode in ("bra", "ret"):
            following = named or f"after {number}"
            taken = named or operands or None
            program[label] = Block(instructions, guard, taken, following if guard else None)
            label, instructions = following, []
        else:
            instructions.append(Instruction(guard, opcode, flags, re.findall(r"[^\s,]+", operands)))
    return program


def reverse_postorder(program):
    """Return the labels with each block before all that it leads to, but for the ends of loops."""
    finished, seen, path = [], {"entry", None}, ["entry"]
    while path:
        block = program[path[-1]]
        if unseen := [x for x in (block.taken, block.following) if x not in seen]:
            seen.add(unseen[0])
            path.append(unseen[0])
        else:
            finished.append(path.pop())
    return finished[::-1]


def dtype(name):
    """Return NumPy's type for one such as f32, s64, b8 or pred."""
    if name == "pred":
        return np.dtype(bool)
    return np.dtype({"f": "f", "s": "i", "u": "u", "b": "u"}[name[0]] + str(int(name[1:]) // 8))


class Machine:
    def __init__(self, code, arrays, blocks, threads):
        count, self.random = blocks * threads, np.random.default_rng(0)
        self.active = np.arange(count)
        self.registers = defaultdict(lambda: np.full(count, 2**64 - 1, np.uint64))
        self.registers["%ctaid.x"][:], self.registers["%tid.x"][:] = divmod(self.active, threads)
        self.registers["%ntid.x"][:] = threads
        self.memory = [array.reshape(-1).view(np.uint8) for array in arrays]
        for name, size, given in re.findall(r"^\.global .* (\w+)\[(\d+)\]([^;]*)", code, re.M):
            constant, numbers = np.zeros(int(size), np.uint8), re.findall(r"\d+", given)
            constant[: len(numbers)] = list(map(int, numbers))
            constant.flags.writeable = False
            self.memory.append(constant)
            self.registers[name][:] = len(self.memory) * SEGMENT
        name, size = re.search(r"\.local .*\s(\w+)\[(\d+)\]", code).groups()
        self.local = np.full((count, int(size)), UNWRITTEN, np.uint8)
        self.registers[name][:] = 0

    def execute(self, instruction):
        guard, opcode, flags, (first, *others) = instruction
        assert not guard, "LLVM has so far guarded only branches"
        kind = dtype(flags[-1])
        if opcode == "st":
            value = self.read(others[0], kind)
            for array, place, rows in self.locate(flags[0], first, kind):
                array[place] = value[rows]
        elif opcode == "ld":
            self.write(first, self.load(flags[0], others[0], kind))
        else:
            self.write(first, self.compute(opcode, flags, others, kind))

    def compute(self, opcode, flags, operands, kind):
        if opcode == "selp":
            a, b = (self.read(x, kind) for x in operands[:2])
            return np.where(self.holds(operands[2]), a, b)
        if opcode == "shl":
            return self.read(operands[0], kind) << self.read(operands[1], dtype("u32"))
        values = [self.read(x, kind) for x in operands]
        if opcode == "setp":
            # A name that ends in u is also true of NaN.
            unordered = flags[0].endswith("u") and np.isnan(values).any(axis=0)
            return COMPARISONS[flags[0].removesuffix("u")](*values) | unordered
        if opcode == "cvt":
            return values[0].astype(dtype(flags[-2]))
        if "wide" in flags:
            values = [x.astype(dtype(f"{flags[-1][0]}64")) for x in values]
            values[2:] = [self.read(x, values[0].dtype) for x in operands[2:]]
        result = OPERATIONS[opcode](*values)
        if "approx" in flags:
            result *= 1 + self.random.integers(-2, 3, len(result)) * np.float32(2**-24)
        if "ftz" in flags:
            result[np.abs(result) < np.finfo(np.float32).tiny] *= 0
        return result

    def load(self, space, address, kind):
        if space == "param":
            number = int(address.strip("[]").rpartition("_")[2])
            return np.full(len(self.active), (number + 1) * SEGMENT, kind)
        value = np.empty(len(self.active), kind)
        for array, place, rows in self.locate(space, address, kind):
            value[rows] = array[place]
        return value

    def locate(self, space, operand, kind):
        """Yield each array that the active threads address, the index into it, and the threads."""
        base, _, offset = operand.strip("[]").partition("+")
        address = self.read(base, dtype("s64")) + int(offset or 0)
        assert not (address % kind.itemsize).any(), f"{operand} is not aligned"
        if space == "local":
            assert address.min() >= 0, f"{operand} is before the thread's memory"
            yield self.local.view(kind), (self.active, address // kind.itemsize), slice(None)
            return
        segments, within = np.divmod(address, SEGMENT)
        for segment in set(segments.tolist()):
            assert segment > 0, f"{operand} is in no array"
            rows = segments == segment
            yield self.memory[segment - 1].view(kind), within[rows] // kind.itemsize, rows

    def holds(self, guard):
        if not guard:
            return np.ones(len(self.active), bool)
        return self.read(guard.lstrip("!"), dtype("pred")) ^ guard.startswith("!")

    def read(self, operand, kind):
        if operand[0].isdigit() or operand[0] == "-":
            # A float is written as 0f or 0d and its bits.
            number = int(operand[2:], 16) if operand[:2] in ("0f", "0d") else int(operand)
            bits = np.full(len(self.active), number % 2**64, np.uint64)
        else:
            bits = self.registers[operand][self.active]
        return bits != 0 if kind.kind == "b" else bits.astype(f"u{kind.itemsize}").view(kind)

    def write(self, register, value):
        """A signed integer fills the register with its sign, as a load into a wider one does."""
        bits = value.view(f"u{value.itemsize}") if value.dtype.kind == "f" else value
        self.registers[register][self.active] = bits.astype(np.uint64)
