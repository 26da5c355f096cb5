"""`verify plan`."""

from verify import progress
from verify.choices import BackendChoice
from verify.cli.reply import Reply, json_reply


@progress.shown()
def answer(name: str, backend: BackendChoice, model: str | None, json: bool) -> Reply:
    from verify.backends import open_backend
    from verify.operations import cases

    case = cases.load(name, model)
    plan = case.plan().on(open_backend(backend if case.operation.models else "cpu").device)
    if json:
        return json_reply({"plan": plan.record})
    heading = [f"{name}: {case.problem.describe()}", *case.notes, plan.headline()]
    return Reply([*heading, "", *plan.explain()])
