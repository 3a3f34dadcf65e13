from itertools import product

from codeagent_jupyter.system.globs import matches, may_match_below


def every(parts, longest):
    return [each for size in range(longest + 1) for each in product(parts, repeat=size)]


def by_definition(pattern, names):
    if not pattern:
        return not names
    if pattern[0] == "**":
        return any(by_definition(pattern[1:], names[i:]) for i in range(len(names) + 1))
    return bool(names) and pattern[0] in ("*", names[0]) and by_definition(pattern[1:], names[1:])


def test_every_short_pattern_means_what_its_definition_says():
    paths = every("ab", 3)
    for pattern, names in product(every(["a", "*", "**"], 3), paths):
        assert matches(pattern, names) == by_definition(pattern, names)
        above = any(by_definition(pattern, names[:i]) for i in range(len(names) + 1))
        assert matches(pattern, names, below=True) == above
        inside = any(by_definition(pattern, names + more) for more in paths[1:])
        assert may_match_below(pattern, names) == inside
