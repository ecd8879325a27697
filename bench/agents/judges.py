"""Judges: a model that is asked directly, or a program in an empty sandbox. Neither has a way to the workspace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.agents.roster import PROGRAMS, make_agent
from bench.agents.spec import AgentSpec
from bench.core.errors import Fault, InputError, require, suggest
from bench.core.judge import Judge
from bench.core.options import JudgeOptions as JudgeOptions
from bench.core.options import ModelOptions, read_variable
from bench.core.task import Brief, Environment, Limits, Step, Task
from bench.core.text import clip
from bench.permissions import Permissions, read_mount
from bench.runtime import Runtime

WHERE = "--judge-"
SECONDS = 600
MAX_REQUESTS = 1000  # from one run of a task's script, which may also run the candidate's code
SHORT_PROMPT = 16_000  # characters, which fit any judge's context

_CAUSED_BY_THE_WORK = ("context_overflow", "request_refused")


def judge(options: JudgeOptions) -> Judge:
    """Raises InputError for whatever can be found wrong without asking it."""
    require("options", options, JudgeOptions)
    seconds = options.timeout or SECONDS
    if options.agent is not None and options.command is not None:
        raise InputError(f"{WHERE}agent", f"does not go with {WHERE}command; a run has one judge")
    if options.agent is None and options.command is None:
        if options.model is None:
            raise InputError(f"{WHERE}model", f"is missing; name a judge with it, {WHERE}agent or {WHERE}command")
        return ModelJudge(options, seconds)
    if options.agent is not None and options.agent not in PROGRAMS:
        raise InputError(f"{WHERE}agent", f"no preset is called {options.agent!r}; {suggest(options.agent, PROGRAMS)}")
    model = _model_options(options)
    agent = make_agent(
        options.agent or "", options.command, model=model, bare=True, ca_file=options.ca_file, where=WHERE
    )
    mounts = tuple(read_mount(text, f"{WHERE}mount") for text in options.mounts)
    env = dict(read_variable(text, f"{WHERE}env") for text in options.env)
    return ProgramJudge(agent.permitted(Permissions(mounts, env)), seconds, options=options)


def _model_options(options: JudgeOptions) -> ModelOptions:
    names = ("model", "base_url", "key_env", "price", "prices", "header", "retries")
    return ModelOptions(**{name: getattr(options, name) for name in names})


class ModelJudge:
    def __init__(self, options: JudgeOptions, seconds: float) -> None:
        from bench.agents.model_config import ModelConfig
        from bench.network.client import Client
        from bench.network.meter import Budget
        from bench.network.screening import Rules

        asked = replace(_model_options(options), request_seconds=seconds, allow_hosted_tools=True)
        model = ModelConfig(asked, options.ca_file, WHERE)
        self._client, self._price = Client(model.endpoint, model.retry_policy), model.price
        self.config: dict[str, Any] = {"judge": "model", **model.endpoint.config}
        self.relay = model.relay(Rules(), Budget(steps=MAX_REQUESTS), self._client)
        self.secrets, self._options = model.endpoint.secrets, options

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the options alone. The key is read again from the environment where it is loaded."""
        return judge, (self._options,)

    def check(self, host: Runtime) -> None:
        self._client.check()

    def ask(self, prompt: str, host: Runtime) -> str:
        from bench.network.meter import Meter
        from bench.network.retries import Account

        try:
            reply = self._client.ask(prompt, Account(Meter(None, self._price, host.on_usage), outages=host.outages))
        except Fault as fault:
            if fault.reason == "request_refused" and len(prompt) > SHORT_PROMPT:
                raise Fault("context_overflow", fault.detail) from None  # servers word that in many ways
            if fault.reason in _CAUSED_BY_THE_WORK:
                raise
            raise Fault("judge_error", f"The judge could not be asked: {fault.detail}") from None
        if reply.refused:  # the agent's text caused it, so the trial fails and is not excused as an error
            raise Fault("request_refused", f"The judge declined to grade this work. {reply.text}")
        if reply.cut_off:
            raise Fault("judge_error", "The judge's reply was cut off at its length limit.")
        return reply.text


@dataclass(frozen=True)
class ProgramJudge:
    """The command agent, with the judge's prompt for an instruction and nothing for a workspace."""

    agent: AgentSpec
    seconds: float = SECONDS
    max_bytes: int | None = None  # of a prompt that the program can take
    options: JudgeOptions | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return judge, (self.options,)

    @property
    def config(self) -> dict[str, Any]:
        config = {name: value for name, value in self.agent.config.items() if name != "price"}  # it sways no verdict
        return {"judge" if name == "agent" else name: value for name, value in config.items()}

    @property
    def secrets(self) -> Sequence[str]:
        return self.agent.secrets

    def check(self, host: Runtime) -> None:
        self.agent.check([Task("judge", "behavioural", Brief(), ())], host)

    def ask(self, prompt: str, host: Runtime) -> str:
        if self.max_bytes and len(prompt.encode(errors="replace")) > self.max_bytes:
            raise Fault("context_overflow")
        brief = Brief(environment=Environment(workdir="/judge"), limits=Limits(agent_seconds=self.seconds))
        with host.start(Task("judge", "behavioural", brief, (Step(prompt),)), self.agent.permissions) as trial:
            trial.produce(self.agent.act)
        if trial.error:
            raise Fault(trial.error.reason, trial.error.detail)
        ending, trace = trial.steps[0].ending, trial.steps[0].trace
        if ending.reason == "finished":
            return ending.answer
        if ending.reason in _CAUSED_BY_THE_WORK:
            raise Fault(ending.reason)
        said = [entry["text"] for entry in (*trace.errors, *trace.observations) if entry["kind"] != "loaded"]
        first, *rest = "\n".join(said).strip().splitlines() or [ending.reason]
        heading = f"The judge failed: {first}" + (f" ({rest[-1]})" if rest else "")  # the terminal shows one line
        raise Fault("judge_error", clip("\n".join([heading, *rest]), 4000))
