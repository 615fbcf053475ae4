"""Control tasks, by name."""

from stoker.errors import InputError
from stoker.tasks.tank.paper import PaperTank
from stoker.tasks.tank.task import HotWaterTank
from stoker.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (HotWaterTank, PaperTank)}


def find_task(name: str) -> type[Task]:
    if name not in TASKS:
        raise InputError(f"unknown task {name!r}; the tasks are {', '.join(TASKS)}")
    return TASKS[name]
