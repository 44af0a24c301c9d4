"""A pod's conditions read the same whether it is starting or crashing. Its containers tell which."""

from gateway.shapes import Object, entries, mapping, text
from gateway.state.verdict import Verdict


def judge_pod(metadata: Object, status: Object, faults: frozenset[str], verdict: Verdict) -> None:
    if metadata.get("deletionTimestamp"):
        # Stopping a pod makes its containers exit badly, and what was wrong before no longer matters.
        verdict.transitioning |= verdict.error
        verdict.error = False
    elif status.get("phase") != "Succeeded":
        for key in ("initContainerStatuses", "containerStatuses"):
            if key in status:
                for container in entries(status[key]):
                    state = container.get("state")
                    if type(state) is dict and "running" not in state:
                        _judge_stopped(text(container.get("name")), state, faults, verdict)


def _judge_stopped(name: str, state: Object, faults: frozenset[str], verdict: Verdict) -> None:
    waiting = mapping(state.get("waiting"))
    if (reason := text(waiting.get("reason"))) in faults:
        verdict.fail(text(waiting.get("message")) or f"container {name} is waiting: {reason}")
    # A container in a crash loop spends part of each round as terminated.
    terminated = mapping(state.get("terminated"))
    code, reason = terminated.get("exitCode", 0), text(terminated.get("reason"))
    if code or reason in faults:
        verdict.fail(f"container {name} exited with code {code}" + (f" ({reason})" if reason else ""))
