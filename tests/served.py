"""Models that between them use every node that an expression tree can hold."""

from functools import cache

from fastlogit.data.expressions.functions import ELEMENTWISE
from support import customers
from tables import quietly

FRAME = customers(600)
# Beyond the fitted ranges.
NEW = customers(150, seed=1).eval("x = 1.5 * x").eval("age = age + age // 10 - 4")
_BINARY = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "power",
    "floor_divide",
    "remainder",
    "maximum",
    "minimum",
    "hypot",
)
TERMS = [
    "age + x + city * member",
    "0 + city + C(region, Sum) : x + grade",
    "C(narrow) + C(day) + C(region, Helmert) : C(city, Treatment('Oslo'))",
    "scale(pay) * center(age) + I(age / year) + poly(x, 4) + poly(share, 2, raw=True)",
    "bs(age, df=6) * city + bs(x, df=4, degree=1) : bs(share, df=3, degree=0)",
    "cr(x, df=4) + cc(age, df=4, constraints='center') + bs(pay, df=5, extrapolation='clip')",
    "bs(x, knots=[0, 0], extrapolation='zero') + cr(age, df=3, extrapolation='clip')",
    "I(narrow >= 0.3) + I(narrow.isin([0.1])) + I(grade > 'low') + I(day > '2024-01-02')",
    "I(gappy.fillna(0)) + I(gappy.isna()) + I((x > 0) & ~member | (city != 'Oslo')) + I(x < share)",
    "I(np.where(x > 0, city, 'none')) + I(age if member else -x) + I(x.clip(-1, 1))",
    "I(share // 0.1) + I(share % 0.2) + I(-age // 7) + I(year % 4) + C(age // 25)",
    "I(np.round(age / 2)) + I(np.round(pay, 1)) + I(np.round(age, -1)) + I(city.isin(['Lima']))",
    " + ".join(f"np.{name}(share, x)" for name in _BINARY),
    " + ".join(f"np.{name}(share - 0.05)" for name in ELEMENTWISE if name not in _BINARY),
    "np.floor(x) + np.ceil(pay / 9) + np.trunc(x * 2) + np.sign(x) + np.cbrt(x) + I(x ** 3)",
]
MODELS = [(f"y ~ {terms}", {"l2": 1}) for terms in TERMS] + [
    ("y ~ x + city", {"offset": "share", "event": 0}),
    ("y ~ x + I(2 * x) + I((firm == 'firm 3') * y) + I(age.clip(18, 79) - age)", {}),
    ("rating ~ bs(x, df=4) + city", {"multinomial": True}),
    ("rating ~ x + I((region == 1) * (rating == 1))", {"multinomial": True}),
    ("rating ~ x + city", {"ordinal": True, "offset": "share"}),
    ("rating ~ x + I((region == 1) * (rating == 3))", {"ordinal": True}),
]


@cache
def model_number(k):
    return quietly(MODELS[k][0], FRAME, **MODELS[k][1])
