"""What docs/architecture.md and docs/reasons.md promise about the source."""

import ast
import functools
import re
from collections import Counter
from importlib import import_module
from importlib.util import resolve_name

from plugins.module_utils.options import declared
from plugins.plugin_utils.preload import LATE_IMPORTS
from tests.lab.settings import CHECKOUT

TREES = {
    ".".join(path.relative_to(CHECKOUT).with_suffix("").parts): ast.parse(path.read_text())
    for path in (CHECKOUT / "plugins").rglob("*.py")
}
# Where each of these takes its reason.
REASON_POSITIONS = {
    **dict.fromkeys(
        (
            "Failure",
            "ExternalError",
            "ObjectFailed",
            "ApiError",
            "Unavailable",
            "ReplyLost",
            "NoPod",
            "NoSuchProgram",
            "NoShellForInput",
            "__init__",
            "failed",
            "progressing",
        ),
        0,
    ),
    **dict.fromkeys(("HealthStatus", "Finding", "ready"), 1),
    **dict.fromkeys(("Problem", "failure"), 2),
}
# The attributes that Ansible documents for plugins and modules.
ANSIBLES_OWN = {"_task", "_loader", "_templar", "_connection", "_display", "_execute_module", "_diff", "_play_context"}


@functools.cache
def nodes(kind):
    return [(module, node) for module, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def imports():
    for module, node in nodes(ast.ImportFrom):
        source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
        yield from ((module, f"{source}.{alias.name}") for alias in node.names)


def is_reason(node):
    return isinstance(node, ast.Constant) and re.fullmatch(r"[A-Z]+[a-z][A-Za-z]*", str(node.value))


def reasons_in_the_source():
    assignments = [(ast.unparse(node.targets[0]), node.value) for _module, node in nodes(ast.Assign)]
    constants = {name: value for name, value in assignments if name.isupper() and isinstance(value, ast.Constant)}
    places = [
        value for name, value in assignments if re.search(r"(^|\.)reason\b", name) and type(value) is not ast.BinOp
    ]
    for table in (value for name, value in assignments if name in ("_REASONS", "_SKOPEO_ERRORS")):
        places += table.keys if is_reason(table.keys[0]) else table.values
    for _module, call in nodes(ast.Call):
        names = [name for name in re.findall(r"\w+", ast.unparse(call.func))[-2:] if name in REASON_POSITIONS]
        places += [argument for name in names for argument in call.args[REASON_POSITIONS[name] :][:1]]
    parts = [constants.get(getattr(part, "id", ""), part) for place in places for part in ast.walk(place)]
    return {part.value for part in parts if is_reason(part)}


def test_the_page_of_reasons_has_every_one_and_no_other():
    rows = re.findall(r"^\| (`.*?) \|", (CHECKOUT / "docs/reasons.md").read_text(), re.MULTILINE)
    documented = {reason for row in rows for reason in re.findall(r"`([A-Z]\w+)`", row)}
    assert reasons_in_the_source() - documented == set()
    assert documented - {node.value for _module, node in nodes(ast.Constant)} == set()


def test_imports_point_down_the_table_of_layers():
    table = (CHECKOUT / "docs/architecture.md").read_text().partition("| In `module_utils/` |")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(\w+)", row.split("|")[1]) for row in table.splitlines()[2:]]
    layers = {name: position for position, row in enumerate(rows) for name in row}
    upwards = [
        (module, imported)
        for module, imported in imports()
        if module.startswith("plugins.module_utils.") and imported.startswith("plugins.")
        if layers[imported.split(".")[2]] < layers[module.split(".")[2]]
    ]
    assert upwards == []


def test_what_a_function_imports_is_loaded_before_the_workers_are_forked():
    late = {}
    for module, function in nodes(ast.FunctionDef):
        for node in (node for node in ast.walk(function) if isinstance(node, ast.ImportFrom) and node.level):
            name = resolve_name("." * node.level + (node.module or node.names[0].name), module.rpartition(".")[0])
            late.setdefault(module.removeprefix("plugins."), set()).add(name.removeprefix("plugins.module_utils."))
    assert late == {module: set(names) for module, names in LATE_IMPORTS.items()}


def test_only_compat_uses_private_attributes_or_tests_ansibles_version():
    ours = {node.name for _module, node in nodes(ast.FunctionDef)} | ANSIBLES_OWN
    ours |= {node.attr for _module, node in nodes(ast.Attribute) if isinstance(node.ctx, ast.Store)}
    ours |= {"_replace", "_asdict", "_exit", "_original_response"}  # Python's and other libraries'.
    private = {
        module for module, node in nodes(ast.Attribute) if re.match("_[a-z]", node.attr) and node.attr not in ours
    }
    probing = {
        module for module, node in nodes(ast.Call) if re.match(r"find_spec|hasattr\((?!cls|value)", ast.unparse(node))
    }
    assert private | probing == {"plugins.plugin_utils.compat"}


def test_nothing_branches_on_the_wording_of_our_own_messages():
    looks = [node for _module, node in nodes(ast.Compare)]
    looks += [
        node
        for _module, node in nodes(ast.Call)
        if getattr(node.func, "attr", "") in ("startswith", "endswith", "search", "match", "fullmatch")
    ]
    assert [text for text in map(ast.unparse, looks) if re.search(r"\.msg\b", text)] == []


def test_every_option_that_can_hold_any_data_is_declared_hidden_or_shown():
    modules = [import_module(name).MODULE for name in TREES if re.match(r"plugins.modules.(?!_k3s_c)", name)]
    undeclared = [
        (module.function.__module__, name)
        for module in modules
        for name, spec in module.options.items()
        if {spec["type"], spec.get("elements")} & {"dict", "raw"}
        if not spec.get("no_log") and name not in declared(module.options, "visibility")
    ]
    assert (undeclared, len(modules) > 30) == ([], True)


def test_no_two_classes_share_a_name():
    counts = Counter(node.name for _module, node in nodes(ast.ClassDef))
    assert {name for name, count in counts.items() if count > 1} == {
        "ActionModule",
        "Connection",  # Ansible's name for every connection plugin, beside ours for the way to a cluster.
        "FilterModule",
        "LookupModule",
        "ModuleDocFragment",
    }


def inherited_names(name, classes):
    """The methods of a class's bases in this collection, and of theirs."""
    bases = [re.match(r"\w+", ast.unparse(base))[0] for base in classes[name].bases]
    own = [base for base in bases if base in classes and base != name]
    methods = {node.name for base in own for node in classes[base].body if isinstance(node, ast.FunctionDef)}
    return methods.union(*(inherited_names(base, classes) for base in own))


def test_every_class_and_public_function_has_a_docstring():
    """Except for overrides, which have their base's, and what Ansible requires by name."""
    classes = {node.name: node for _module, node in nodes(ast.ClassDef)}
    required = r"ActionModule|FilterModule|LookupModule|ModuleDocFragment|main|filters|v2_\w+"
    scopes = [(module, tree, set()) for module, tree in TREES.items()]
    scopes += [(module, node, inherited_names(node.name, classes)) for module, node in nodes(ast.ClassDef)]
    missing = [
        f"{module}:{node.lineno} {node.name}"
        for module, scope, inherited in scopes
        for node in scope.body
        if isinstance(node, ast.ClassDef) or (isinstance(node, ast.FunctionDef) and not node.name.startswith("_"))
        if not (ast.get_docstring(node) or node.name in inherited or re.fullmatch(required, node.name))
        if not re.search(r"overload|\.setter", " ".join(map(ast.unparse, node.decorator_list)))
    ]
    # An image's tag is a hash of this file, so any edit of it would rebuild and roll out users' apps.
    assert [entry for entry in missing if ".workloads.entry_point:" not in entry] == []
