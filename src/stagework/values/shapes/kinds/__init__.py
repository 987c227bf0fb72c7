"""The field types. All that is particular to one stands in its subclass of `Kind`.

To add a type, write its module and import it here. Documents, conditions, the command line, OpenAPI and the console
then know it, since they ask the kind.
"""

from stagework.values.shapes.kinds import containers, files, numbers, people, records, simple, text, times
from stagework.values.shapes.shape import KINDS

__all__ = ["KINDS", "containers", "files", "numbers", "people", "records", "simple", "text", "times"]
