"""Answers in which Markdown has to tell emphasis from arithmetic."""

ARITHMETIC = [
    "2*3*4",
    "price*qty*rate",
    "(a+b)*(c+d)*e",
    "2**3**4",
    "x**n + y**n",
    "COUNT(*) over COUNT(*)",
    "__init__ and __name__",
]
EMPHASIS = {
    "**2*3*4** is *24*": "2*3*4 is 24",
    "**5**x, **Total**(net) and a *t*-test": "5x, Total(net) and a t-test",
}
