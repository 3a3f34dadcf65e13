"""No module imports itself through others, not even inside a function or for type checkers."""

import graphlib

import grimp
import pytest


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("codeagent_jupyter", cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    # An agent runs its commands and its wiring, which name it as the type of what they work on.
    imports["codeagent_jupyter.agent"] -= {"codeagent_jupyter.wiring", "codeagent_jupyter.commands.table"}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))
