import pytest

from stagework import Action, DefinitionError, Stage, Workflow


@pytest.mark.parametrize("test", ["'boss' in $starter.roles", "$assignee.attributes.level > 2"])
def test_a_part_of_a_person_that_is_not_stored_cannot_be_read(test):
    with pytest.raises(DefinitionError, match="has only `id`, `kind` and `manager`"):
        Workflow("w", stages=[Stage("a", actions=[Action("go", to="b", filter=test)]), Stage("b")])
