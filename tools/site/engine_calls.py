"""A Griffe extension that shows the engine's calls as methods in the API reference.

`Engine` names each call as `start = blocking(starting.start)`, which Griffe takes for an attribute with no docstring.
"""

import griffe


class EngineCalls(griffe.Extension):
    def on_package(self, *, pkg, **_):
        if pkg.name != "stagework":
            return
        engine = pkg["engines.Engine"]
        for name, member in list(engine.members.items()):
            value = getattr(member, "value", None)
            if isinstance(value, griffe.ExprCall) and str(value.function) == "blocking":
                call = pkg[f"engines.{value.arguments[0]}"]
                _runtime, *parameters = call.parameters
                method = griffe.Function(
                    name,
                    parameters=griffe.Parameters(griffe.Parameter("self"), *parameters),
                    returns=call.returns,
                    docstring=call.docstring,
                    lineno=member.lineno,
                )
                engine.set_member(name, method)
