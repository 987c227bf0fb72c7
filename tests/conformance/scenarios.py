"""Plays a recorded scenario through the public API. The format is described beside the recordings."""

import re
from contextlib import ExitStack
from datetime import datetime, timedelta

from stagework import Actor, DefinitionError, Engine, Records, RetryLater, StageworkError, Workflow
from stagework.testing import ManualClock

MODIFIERS = {"expect", "actor", "tick"}
INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)").fullmatch


def play(scenario, url):
    """Returns every way in which the outcome differs from the recording, as text."""
    wanted_invalid = scenario.get("expect", {}).get("invalid", False)
    with ExitStack() as stack:
        try:
            player = Player(scenario, url, stack)
        except DefinitionError as error:
            return [] if wanted_invalid else [f"the definition was refused: {error}"]
        if wanted_invalid:
            return ["the definition was accepted"]
        return [
            f"step {number} ({', '.join(step.keys() - MODIFIERS)}): {mismatch}"
            for number, step in enumerate(scenario["steps"])
            for mismatch in player.mismatches(step)
        ]


class Shelf(dict):
    """The scenario's documents by id. It answers for any type, also for one that has no document yet."""

    def of_type(self, kind):
        return [document for document in self.values() if document["_type"] == kind]


class Loaders(dict):
    def __init__(self, shelf):
        self.shelf = shelf

    def __iter__(self):
        return iter(sorted({document["_type"] for document in self.shelf.values()}))

    def __missing__(self, kind):
        return Records(get=self.shelf.get, all=lambda: self.shelf.of_type(kind))


class Player:
    def __init__(self, scenario, url, stack):
        self.url, self.stack = url, stack
        self.clock = ManualClock()
        self.began = self.time = self.clock.now()  # `time` is the recording's, which a retry's backoff does not move
        self.shelf = Shelf({document["_id"]: document for document in scenario.get("documents", ())})
        self.people = {person["id"]: person.get("roles", []) for person in scenario.get("people", ())}
        self.workflows, self.versions = {}, []
        self.root = self.attempts = None
        self.install(*scenario.get("children", ()), scenario["definition"])

    def install(self, *definitions):
        loaded = {one.name: one for one in (Workflow.from_dict({**each, "onNull": "hold"}) for each in definitions)}
        self.engine = self.stack.enter_context(self.open(self.workflows | loaded))
        self.name = getattr(self, "name", definitions[-1]["name"])
        self.workflows |= loaded
        self.versions += loaded.values()

    def open(self, workflows, handlers=None):
        documents = Loaders(self.shelf)
        return Engine(self.url, workflows.values(), handlers, documents, self.clock, roles=self.roles_of)

    def roles_of(self, user):
        return self.people.get(user, [])

    def mismatches(self, step):
        self.attempts = None
        seen = {"error": self.perform(step)} | self.observe()
        for key, wanted in step["expect"].items():
            if key not in seen or not self.agrees(wanted, seen[key]):
                yield f"{key} is {seen.get(key, 'unknown')!r}, not {wanted!r}"

    def perform(self, step):
        """Returns the code of the error, or of the incident that stands for one."""
        [verb] = step.keys() - MODIFIERS
        argument = step[verb]
        if verb in ("putDocument", "deleteDocument", "deploy"):
            return self.arrange(verb, argument)
        given = step | (argument if isinstance(argument, dict) else {})
        who = given.get("actor", {"id": "gina"})
        how = {"actor": Actor(who["id"], who.get("roles", ())), "idempotency_key": given.get("idempotencyKey")}
        target = self.children()[given["child"]].id if "child" in given else self.root
        try:
            evaluated = self.call(verb, target, given, how)
        except StageworkError as error:
            return error.code
        # Sanity evaluates an instance's children and its parent in the same call, and raises what fails there.
        family = [self.engine.get(self.root), *self.children()] if evaluated else []
        concerned = [one for one in family if verb in ("start", "advance") or one.id in (target, self.root)]
        return next((one.incident.code for one in concerned if one.incident), None)

    def arrange(self, verb, argument):
        if verb == "putDocument":
            self.shelf[argument["_id"]] = argument
        elif verb == "deleteDocument":
            self.shelf.pop(argument, None)
        else:
            self.install(argument)

    def call(self, verb, id, given, how):
        engine = self.engine
        match verb:
            case "start":
                self.root = engine.start(self.name, given.get("fields"), context=given.get("context"), **how).id
                return True
            case "fire":
                return engine.fire(id, given["action"], given.get("params"), activity=given["activity"], **how)
            case "edit":
                where = {key: given[key] for key in ("mode", "scope", "activity") if key in given}
                return engine.edit(id, {given["field"]: given.get("value")}, **where, **how)
            case "completeEffect":
                ending = {"status": given["status"], "ops": given.get("ops")}
                return engine.complete_effect(id, given["name"], given.get("outputs"), **ending, **how)
            case "runEffects":
                return self.run_effects(id, given["name"], given.get("failures", 0), given.get("outputs"), how["actor"])
            case "advance":
                return self.advance(given["advance"], given.get("tick", True), how["actor"])
            case "abort":
                return engine.abort(id, given.get("reason"), **how)
            case "setStage":
                return engine.move(id, given["stage"], **how)
            case "resetActivity":
                return engine.reset_activity(id, given["activity"], given.get("to", "active"), **how)
        raise AssertionError(f"There is no verb {verb!r}.")

    def advance(self, seconds, tick, actor):
        self.time += timedelta(seconds=seconds)
        self.clock.jump(max(self.time - self.clock.now(), timedelta(0)))
        for id in [*(child.id for child in self.children()), self.root] if tick and self.root else ():
            self.engine.refresh(id, actor=actor)
        return tick and self.root

    def run_effects(self, id, name, failures, outputs, actor):
        """A worker that has code for this effect alone. The clock moves only to wait out a backoff."""
        self.attempts = 0

        def handler(_, ctx):
            if ctx.instance_id != id:
                raise RetryLater("1s")
            self.attempts += 1
            if self.attempts <= failures:
                raise RuntimeError("The recording has this attempt fail.")
            return outputs

        places = {one.graph.effects[name].place for one in self.versions if name in one.graph.effects}
        with self.open(self.workflows, dict.fromkeys(places, handler)) as worker:
            for _ in range(1_000):
                worker.run_due()
                if all(effect.name != name for effect in worker.get(id).effects):
                    return self.attempts and self.engine.refresh(id, actor=actor)
                self.clock.jump(max(worker.next_due() - self.clock.now(), timedelta(0)))
        raise AssertionError(f"Effect {name!r} never ended.")

    def children(self):
        return self.engine.list(parent=self.root) if self.root else []

    def observe(self):
        run = self.root and self.engine.get(self.root)
        effects = run.effects if run else []
        return {
            "stage": run and run.stage,
            "status": run and run.status,
            "path": [event.to_stage for event in self.engine.history(run) if event.to_stage] if run else [],
            "fields": run.fields if run else {},
            "activities": run.activities if run else {},
            "activityFields": run.activity_fields if run else {},
            "pendingEffects": [effect.name for effect in effects],
            "effectParams": [effect.input for effect in effects],
            "attempts": self.attempts,
            "children": [
                {"definition": child.workflow, "stage": child.stage, "status": child.status, "fields": child.fields}
                for child in self.children()
            ],
        }

    def agrees(self, wanted, seen):
        if isinstance(wanted, dict) and isinstance(seen, dict):
            keys = seen.keys() - {"_key"}
            return keys == wanted.keys() - {"_key"} and all(self.agrees(wanted[key], seen[key]) for key in keys)
        if isinstance(wanted, list) and isinstance(seen, list):
            return len(wanted) == len(seen) and all(map(self.agrees, wanted, seen))
        if isinstance(wanted, str) and isinstance(seen, str) and wanted != seen:
            if wanted == "<instance>":
                return any(seen == one.id for one in self.engine.list())
            if wanted == "<timestamp>" and INSTANT(seen):
                return self.began <= datetime.fromisoformat(seen) <= self.clock.now()
            if INSTANT(wanted) and INSTANT(seen):
                return datetime.fromisoformat(wanted) == datetime.fromisoformat(seen)
        return wanted == seen and isinstance(wanted, bool) == isinstance(seen, bool)
