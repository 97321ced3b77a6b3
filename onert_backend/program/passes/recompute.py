"""Dropping activations after the forward pass, and computing them again for the backward one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from onert_backend.ir.graph import Graph
from onert_backend.planning.budget import Deadline
from onert_backend.planning.recomputing.search import plan_recomputation
from onert_backend.planning.recomputing.tasks import Event, Task
from onert_backend.program.footprint import padded
from onert_backend.program.passes.alias import possible_aliases
from onert_backend.program.program import Instruction, Phase, Program, Slots, Value, present
from onert_backend.program.rules import rule_for
from onert_backend.program.work import work_of


def recompute(
    program: Program,
    graph: Graph,
    room: int | None,
    deadline: Deadline,
    *,
    in_place: bool,
    alignment: int,
) -> Program:
    """Return a training step with the least extra work found that peaks within `room`.

    With no room given, or too little, it has the lowest peak found.
    """
    values = list(program.uses)
    tasks = list(_tasks(program, graph, in_place))
    sizes = [padded(value.size, alignment) for value in values]
    found = plan_recomputation(tasks, sizes, room, deadline)

    instances: dict[int, Value] = {}
    times_made = Counter[Value]()

    def performed(event: Event) -> Instruction:
        task = tasks[event.task]
        instruction = program.instructions[event.task]
        renamed = {values[v]: instances[i] for v, i in zip(task.reads, event.reads, strict=True)}
        for number, instance in zip(task.writes, event.writes, strict=True):
            value = values[number]
            instances[instance] = _remade(value, times_made[value])
            renamed[value] = instances[instance]
            times_made[value] += 1

        def named(slots: Slots) -> Slots:
            return tuple(value and renamed[value] for value in slots)

        if event.is_replay:
            instruction = replace(instruction, phase=Phase.RECOMPUTE)
        return replace(
            instruction,
            inputs=named(instruction.inputs),
            saved=named(instruction.saved),
            outputs=named(instruction.outputs),
        )

    extra_work = found.cost / max(sum(task.cost for task in tasks), 1)
    return replace(program, instructions=tuple(map(performed, found.events)), extra_work=extra_work)


def _remade(value: Value, times: int) -> Value:
    part = f"remade {times}"
    return replace(value, name=f"{value.name} [{part}]", part=part) if times else value


def _tasks(program: Program, graph: Graph, in_place: bool) -> Iterator[Task]:
    numbers = {value: number for number, value in enumerate(program.uses)}
    for time, instruction in enumerate(program.instructions):
        named = dict.fromkeys(present(instruction.writes, instruction.reads))
        writes = [value for value in named if program.uses[value][0].time == time]
        operation = instruction.operation
        cost = 0
        if operation is not None:
            # Each derivative of a product is another product, of the same size.
            is_backward = instruction.phase is Phase.BACKWARD
            products = len(list(present(instruction.outputs[:2]))) if is_backward else 1
            cost = work_of(graph, operation) * products
        # A weight is updated only after the backward step of its first reader, so after any replay.
        is_pure = operation is not None and rule_for(operation).pure and not operation.state
        reused = next(possible_aliases(instruction), None) if in_place else None
        yield Task(
            cost=cost,
            reads=[numbers[value] for value in named if program.uses[value][0].time < time],
            writes=[numbers[value] for value in writes],
            replayable=is_pure and instruction.phase is Phase.FORWARD,
            may_recompute=instruction.phase is Phase.BACKWARD,
            reuses=numbers[reused.base] if reused else None,
            background=sum(instruction.access.scratch),
        )
