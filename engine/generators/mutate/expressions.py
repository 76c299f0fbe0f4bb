"""Mutations of operators and of the shape of arithmetic. They work on numbers and on arrays alike."""

import ast
from random import Random

from .roles import is_number
from .sites import Change, Expression, Sites

# e is the expression, v and w are variables, k is near 1, c is any constant and p is a positive one.
# Forms that start close to e come first and weigh most: they rarely hurt, and give new constants to tune.
_FORMS = {
    "{e} * {k}": 4,
    "{e} + {c}": 2,
    "{e} + {c} * {v}": 4,
    "{e} + {c} * {v} * {w}": 2,
    "{e} * (1 + {c} * {v})": 1,
    "{e} + {c} * ({v} > {p})": 1.5,
    "{e} + {c} * ({e} > {p})": 1,
    "{e} + {c} / (abs({v}) + {p})": 1,
    "{e} + {c} * abs({v} - {p})": 1,
    "abs({e} - {p})": 0.5,
    "{e} ** 2": 0.5,
    "-{e}": 0.7,
    "{v}": 0.7,
}
_MAX_REPEATED = 40


def change_operator(sites: Sites, rng: Random) -> list[Change]:
    (operator,) = rng.choices(sites.operators, [each.weight for each in sites.operators])
    return [Change(operator.start, operator.end, rng.choice(operator.swaps))]


def change_expression(sites: Sites, rng: Random) -> list[Change]:
    (site,) = rng.choices(sites.expressions, [each.weight for each in sites.expressions])
    if site.operands and rng.random() < 0.25:  # pruning keeps growth in check
        start, end = rng.choice(site.operands)
        text = sites.code[start:end]
    else:
        text = _grown(site, sites.code[site.start : site.end], rng)
    enclosed = sites.code[site.start - 1] == "(" and sites.code[site.end] == ")"
    binds_tighter = isinstance(site.place.parent, ast.BinOp | ast.UnaryOp | ast.Attribute | ast.Subscript)
    if not text.isidentifier() and ("\n" in text or (binds_tighter and not enclosed)):
        text = f"({text})"
    return [Change(site.start, site.end, text)]


def _grown(site: Expression, text: str, rng: Random) -> str:
    node, names = site.place.node, site.place.names
    forms = dict(_FORMS)
    if not names:
        forms = {form: weight for form, weight in forms.items() if "{v}" not in form}
    if len(text) > _MAX_REPEATED or any(isinstance(each, ast.Call) for each in ast.walk(node)):
        del forms["{e} + {c} * ({e} > {p})"]
    for near in (node, site.place.parent):  # a second factor or offset would add nothing to the first
        if isinstance(near, ast.BinOp) and any(map(_is_float, (near.left, near.right))):
            forms.pop("{e} + {c}" if isinstance(near.op, ast.Add | ast.Sub) else "{e} * {k}", None)
    (form,) = rng.choices(list(forms), list(forms.values()))
    if isinstance(node, ast.BinOp | ast.UnaryOp) and not form.startswith(("{e} +", "abs")):
        text = f"({text})"
    constant = rng.choice((-1, 1)) * 10 ** rng.uniform(-3, 1.5)
    if constant < 0:
        form = form.replace("+ {c}", "- {c}")
    return form.format(
        e=text,
        v=rng.choice(names or ("",)),
        w=rng.choice(names or ("",)),
        k=round(1 + rng.choice((-1, 1)) * 10 ** rng.uniform(-2.5, -0.3), 3),
        c=float(f"{abs(constant):.2g}"),
        p=float(f"{10 ** rng.uniform(-2, 2):.2g}"),
    )


def _is_float(node: ast.expr) -> bool:
    return is_number(node) and isinstance(ast.literal_eval(node), float)
