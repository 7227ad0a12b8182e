"""The kernels that one update launches on an H100, counted in the module that XLA compiles for it.

It needs no GPU, but the plugin that `benchmarks.portability` names. Flags such as `--ppo.envs 4096`
change the accelerator preset.
"""

import argparse
import re
from collections import Counter

from benchmarks.portability import KINDS, absent_card, lowered

FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
FREE |= {"add-dependency", "fusion-done", "async-done"}


def count(module: str) -> Counter[str]:
    """Count the launches, with copies among them, and the waits for the host.

    A branch counts as its larger side, and a loop of unknown length as one turn.
    """
    bodies = dict(re.findall(r"^(?:ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", module, re.M | re.S))

    def within(name: str) -> Counter[str]:
        found = Counter[str]()
        for shape, operation, rest in re.findall(r" = (.*?) ([\w-]+)\((.*)", bodies[name]):
            if operation == "while":
                turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
                for kind, number in within(re.findall(r"body=(%[\w.-]+)", rest)[0]).items():
                    found[kind] += number * int(turns[1] if turns else 1)
                found["waits"] += not turns
            elif operation in ("conditional", "call"):
                called = [within(x) for x in re.findall(r"%[\w.-]+", rest) if x in bodies]
                found += max(called, key=Counter.total)
                found["waits"] += operation == "conditional"
            elif operation not in FREE and not re.match(r"\w+\[(\d+,)*0[,\]]", shape):
                found["launches"] += 1
        return found

    return within(re.findall(r"^ENTRY (%\S+)", module, re.M)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kind", choices=KINDS, default="flat", help="flat is ant-mcp")
    arguments, flags = parser.parse_known_args()
    settings = {k.removeprefix("--"): x for k, x in zip(flags[::2], flags[1::2], strict=True)}
    program = lowered(arguments.kind, "vector", "cuda", absent_card(90), **settings).compile()
    found = count(program.as_text())
    print(f"{found['launches']:,} launches, and {found['waits']} waits for the host.")


if __name__ == "__main__":
    main()
