"""Worked by hand."""

from ..networks import constant, layer
from .case import Case


def update(name, kind, inputs, **parameters):
    """Only a copy may write a blob again."""
    step = f"{name} {kind} {parameters}".replace(" ", "_")
    return [layer(kind, inputs, step, **parameters), layer("copy", step, name)]


def branch(condition, if_true, if_false=()):
    return layer("branch", condition, "", ifBranch={"layers": if_true}, elseBranch={"layers": if_false})


def loop(body, limit="", test=(), **parameters):
    return layer("loop", limit, "", bodyNetwork={"layers": body}, conditionNetwork={"layers": test}, **parameters)


COUNT = update("i", "add", "i", alpha=1)
SUM = update("y", "add", "y i")
START = [constant("i", 0), constant("y", 0)]


def branches():
    either = branch("x", [layer("multiply", "a", alpha=2)], [layer("tile", "a", reps=[2])])
    for name, condition, y in [("taken", -0.5, [2, 4]), ("not_taken", 1e-7, [1, 2, 1, 2])]:
        yield Case(f"branch-{name}", [either], {"x": [condition], "a": [1, 2]}, {"y": y})
    only_if = [layer("copy", "a"), branch("x", update("y", "add", "y", alpha=1))]
    for condition in (0, 1):
        yield Case(f"branch-without_else_{condition}", only_if, {"x": [condition], "a": [5]}, {"y": [5 + condition]})
    settled = [constant("yes", 1), branch("yes", [layer("copy")], [layer("expandDims", axes=[0])])]
    yield Case("branch-constant", settled, {"x": [3]}, {"y": [3]})


def loops():
    doubled = update("y", "multiply", "y", alpha=2)
    yield Case("loop-counted", [layer("copy"), loop(doubled, maxLoopIterations=3)], {"x": [1, 2]}, {"y": [8, 16]})
    for trips in (0, 4):
        yield Case(
            f"loop-{trips}_trips", [*START, loop(COUNT + SUM, "x")], {"x": [trips]}, {"y": [sum(range(trips + 1))]}
        )
    below = {"test": [layer("lessThan", "i x", "goes_on")], "conditionVar": "goes_on"}
    yield Case("loop-while", [*START, loop(COUNT + SUM, **below)], {"x": [5]}, {"y": [15]})
    yield Case("loop-while_limited", [*START, loop(COUNT + SUM, maxLoopIterations=3, **below)], {"x": [5]}, {"y": [6]})
    growing = [*START, loop(COUNT + update("y", "concatND", "y i"), "x")]
    yield Case("loop-growing", growing, {"x": [3]}, {"y": [0, 1, 2, 3]})
    first_written_inside = [constant("i", 0), loop([*COUNT, layer("stack", "i i")], "x")]
    yield Case("loop-new_blob", first_written_inside, {"x": [3]}, {"y": [[3], [3]]})


def jumps():
    def at_x(*layers):
        return [layer("equal", "i x", "is_x"), branch("is_x", layers)]

    leave, skip = layer("loopBreak", "", ""), layer("loopContinue", "", "")
    yield Case(
        "loopBreak", [*START, loop(COUNT + at_x(leave) + SUM, maxLoopIterations=9)], {"x": [4]}, {"y": [6], "i": [4]}
    )
    yield Case("loopContinue", [*START, loop(COUNT + at_x(skip) + SUM, maxLoopIterations=4)], {"x": [2]}, {"y": [8]})
    # The test counts too: it runs before the loop and after each trip, but not after a break.
    test = {"test": [*COUNT, layer("lessThan", "i", "goes_on", alpha=5)], "conditionVar": "goes_on"}
    yield Case("loopBreak-skips_the_test", [*START, loop(at_x(leave) + SUM, **test)], {"x": [3]}, {"y": [3], "i": [3]})
    yield Case("loopContinue-runs_the_test", [*START, loop(at_x(skip) + SUM, **test)], {"x": [3]}, {"y": [7], "i": [5]})
    inner = loop([*COUNT, leave, *SUM], maxLoopIterations=9)
    yield Case(
        "loopBreak-inner",
        [*START, loop([inner, *update("y", "add", "y", alpha=10)], "x")],
        {"x": [2]},
        {"y": [20], "i": [2]},
    )


def cases():
    for group in (branches, loops, jumps):
        yield from group()
