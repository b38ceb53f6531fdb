"""Writes the scripts in tests/golden/numerics, whose expected values come from SciPy, NumPy,
scikit-learn and statsmodels.

    pip install scipy scikit-learn statsmodels
    python tests/numerics/make.py [SEED FOLDER]

Each script prints the checks that fail, and then how many it made. With another seed and folder,
run the scripts that it writes there to try other inputs.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from scipy import linalg, optimize, special, stats
from sklearn import decomposition, linear_model
from statsmodels.multivariate.manova import MANOVA
from statsmodels.tsa import stattools

PRELUDE = """// Written by tests/numerics/make.py.
def cells(x) { return array(DOUBLE).append!(flatten(x)) }
// The tolerance is a share of the largest expected value, or with `apiece` of each.
def check(label, actual, expected, tolerance, apiece=false) {
    got = cells(actual)
    wanted = cells(expected)
    room = tolerance * abs(wanted)
    if (!apiece) room = max(max(room), tolerance * 0.001)
    if (size(got) != size(wanted) || hasNull(got) || any(abs(got - wanted) > room)) {
        print(label, got, wanted)
    }
    return 1
}
made = 0"""


def literal(value):
    value = np.asarray(value, dtype=float)
    if value.ndim == 0:
        text = f"{value:.13g}"
        return text if "." in text or "e" in text else text + ".0"
    items = "[" + ",".join(literal(item) for item in value.ravel("F")) + "]"
    return items if value.ndim == 1 else f"({items}${value.shape[0]}:{value.shape[1]})"


class Script:
    def __init__(self, seed):
        self.random, self.lines, self.checks = np.random.default_rng(seed), [PRELUDE], 0

    def draw(self, *shape):
        return self.random.normal(size=shape).round(2)

    def run(self, code):
        self.lines.append(code)

    def let(self, **values):
        for name, value in values.items():
            self.run(f"{name} = {literal(value)}")

    def check(self, code, expected, tolerance=1e-9, apiece=False):
        """`expected` is numbers, or code that must give the same."""
        self.checks += 1
        wanted = expected if isinstance(expected, str) else literal(expected)
        more = ", true" if apiece else ""
        self.run(f"made += check({self.checks}, {code}, {wanted}, {tolerance}{more})")


def rectangular(s, a):
    rows, cols = a.shape
    s.let(a=a)
    s.run("u, d, v = svd(a, false)")
    s.check("d", linalg.svdvals(a), 1e-11)
    s.check("u ** diag(d) ** v", "a", 1e-11)
    s.run("u, d, v = svd(a)")
    s.check("transpose(u) ** u", f"eye({rows})")
    s.check("v ** transpose(v)", f"eye({cols})")
    s.check("pinverse(a)", linalg.pinv(a), 1e-8)
    s.check("matrixRank(a)", np.linalg.matrix_rank(a))
    s.run("p, l, u = lu(a)")
    s.check("p ** l ** u", "a")
    s.check("lu(a, true)[0]", "p ** l")
    s.run("q, r = qr(a)")
    s.check("q ** r", "a")


def square(s, a):
    size = len(a)
    s.let(a=a)
    s.run("e = eig(a)")
    s.check("e.values", np.linalg.eigvalsh(a))
    s.check("tril(e.vectors ** diag(e.values) ** transpose(e.vectors))", "tril(a)")
    for sort in ["", "lhp", "rhp", "iuc", "ouc"]:
        s.run(f"f = schur(a{sort and f', `{sort}'})")
        s.check("f[1] ** f[0] ** transpose(f[1])", "a")
        s.check("f[1] ** transpose(f[1])", f"eye({size})")
        s.check("tril(f[0], -2)", "a * 0", 1e-20)
        values = np.linalg.eigvals(a)
        # Rounding decides about repeated eigenvalues, and those on a region's edge.
        gaps = abs(values[:, None] - values) + np.eye(size)
        if sort and min(gaps.min(), *abs(values.real), *abs(abs(values) - 1)) > 1e-3:
            t, _, count = linalg.schur(a, sort=sort)
            s.check("f[2]", count)
            if count:
                s.check(f"sort(diag(f[0])[0:{count}])", np.sort(np.diag(t)[:count]), 1e-7)


def decompositions(s):
    for shape in [(5, 3), (3, 5), (4, 4)]:
        a = s.draw(*shape)
        rectangular(s, a)
        s.check("lu(a)[2]", linalg.lu(a)[2])
        s.check("qr(a, `economic)[0]", linalg.qr(a, mode="economic")[0])
        (packed, tau), _, order = linalg.qr(a, mode="raw", pivoting=True)
        for at, part in [(0, packed), (1, tau), (3, order)]:
            s.check(f"qr(a, `raw, true)[{at}]", part)
    whole = s.random.integers(-3, 4, size=(6, 2)) @ s.random.integers(-3, 4, size=(2, 5))
    graded = np.array([[-1e6, -1e6], [10, 1e-10]])
    for a in [whole, graded, np.ones((4, 3)), s.draw(1, 3), np.zeros((2, 3)), s.draw(1, 1)]:
        rectangular(s, a)
    # Repeated and widely spread singular values are where iterations stall or lose digits.
    s.run("setRandomSeed(1); worst = 0.0")
    s.run(
        "for (i in 0:150) { a = qr(norm(0, 1, 7:7))[0] ** diag(pow(10, -rand(14, 7))) ** qr(norm(0, 1, 7:7))[0]\n"
        "u, d, v = svd(a); worst = max(worst, max(flatten(abs(u ** diag(d) ** v - a))) / d[0]) }"
    )
    s.check("1 + worst", 1, 1e-12)
    cycle, shift = np.roll(np.eye(4), 1, axis=0), np.eye(3, k=-1)
    for a in [s.draw(6, 6), s.draw(2, 2), cycle, shift, whole[:5], np.ones((5, 5))]:
        square(s, a)
    a, b = s.draw(4, 4), s.draw(4)
    s.let(a=a, b=b)
    s.check("cholesky(a ** transpose(a) + eye(4), false)", linalg.cholesky(a @ a.T + np.eye(4)))
    s.check("det(a)", linalg.det(a))
    s.check("inverse(a)", linalg.inv(a))
    s.check("solve(a, b)", linalg.solve(a, b))
    q, r = linalg.qr(a)
    s.check("gramSchmidt(a)", q * np.diag(r))
    s.check("gramSchmidt(a, true)", q * np.sign(np.diag(r)))

    a = s.draw(12, 3) * [1, 10, 100]
    s.let(a=a)
    s.run("parts = (table(a[0:2,]), table(a[2:12,]))")
    for flag, data in [("false", a), ("true", a / a.std(axis=0, ddof=1))]:
        found = decomposition.PCA(2, svd_solver="full").fit(data)
        s.run(f"found = pca(parts, k=2, normalize={flag})")
        s.check("found.components", -found.components_)
        s.check("found.singularValues", found.singular_values_)
        s.check("found.explainedVarianceRatio", found.explained_variance_ratio_)
        s.check(f"gram(parts, , false, {flag})", data.T @ data)
        s.check(f"gram(parts, , true, {flag})", np.cov(data.T) * 11)


def distributions(s):
    chances = [1e-12, 0.001, 0.3, 0.62, 0.9999]
    s.let(p=chances)
    for scale in [0.5, 8, 5e4]:
        a, b = (s.random.uniform(0.5, 2, size=2) * scale).round(2)
        trials, share = int(a) + 1, round(s.random.uniform(0.1, 0.9), 2)
        for name, parameters, law in [
            ("Beta", (a, b), stats.beta(a, b)),
            ("Binomial", (trials, share), stats.binom(trials, share)),
            ("ChiSquare", (a,), stats.chi2(a)),
            ("Exp", (a,), stats.expon(scale=a)),
            ("F", (a, b), stats.f(a, b)),
            ("Gamma", (a, b), stats.gamma(a, scale=b)),
            ("Logistic", (a, b), stats.logistic(a, b)),
            ("Normal", (a, b), stats.norm(a, b)),
            ("Poisson", (a,), stats.poisson(a)),
            ("Student", (a,), stats.t(a)),
            ("Uniform", (-a, b), stats.uniform(-a, a + b)),
            ("Weibull", (a, b), stats.weibull_min(a, scale=b)),
        ]:
            head = ", ".join(str(parameter) for parameter in parameters)
            x = [float(f"{value:.9g}") for value in law.ppf(chances)[name == "Uniform" :]]
            s.check(f"inv{name}({head}, p)", law.ppf(chances), 1e-8, True)
            s.check(f"cdf{name}({head}, {literal(x)})", law.cdf(x), 1e-7, True)
            if name in ["ChiSquare", "F", "Normal"] and scale < 100:
                s.check(f"pdf{name}({head}, {literal(x)})", law.pdf(x), 1e-9, True)
            if scale == 8:
                s.run(f"setRandomSeed(1); draws = rand{name}({head}, 4000)")
                s.check(f"avg(draws <= inv{name}({head}, 0.62))", law.cdf(law.ppf(0.62)), 0.06)
    x = [0.2, 0.6, 0.99, 1, 1.7, 5]
    s.check(f"cdfKolmogorov({literal(x)})", special.kolmogorov(x), 1e-12, True)
    for count, exponent in [(20, 0), (300000, 0.7), (300000, 1), (5000, 2.5)]:
        sums, x = np.cumsum(np.arange(1.0, count + 1) ** -exponent), [1, 7, count // 2, count]
        expected = sums[np.array(x) - 1] / sums[-1]
        s.check(f"cdfZipf({count}, {exponent}, {x})", expected, 1e-11, True)
    root = s.draw(3, 2)
    s.let(c=root @ root.T)
    s.run("draws = randMultivariateNormal(10 20 30, c, 5000)")
    s.check("covarMatrix(draws)", "c", 0.1)
    s.check("avg(draws)", "10 20 30", 0.01)

    returns = s.draw(30) / 50
    s.let(r=returns)
    normal = stats.norm(returns.mean(), returns.std(ddof=1))
    logs = np.log1p(returns)
    growth = stats.lognorm(logs.std(ddof=1), loc=-1, scale=np.exp(logs.mean()))
    for method, law, tolerance in [
        ("normal", normal, 1e-7),
        ("logNormal", growth, 1e-6),
        ("monteCarlo", normal, 0.03),
    ]:
        edge = law.ppf(0.1)
        worse = law.expect(lb=law.ppf(1e-14), ub=edge, conditional=True)
        s.check(f"valueAtRisk(r, `{method}, 0.9)", abs(edge), tolerance)
        s.check(f"condValueAtRisk(r, `{method}, 0.9)", abs(worse), tolerance)
    s.check("valueAtRisk(r, `historical)", abs(np.quantile(returns, 0.05)))


def hypotheses(s):
    sides = ["two-sided", "less", "greater"]
    x, y = s.draw(14).round(1), (s.draw(9) * 2 + 1).round(1)
    s.let(x=x, y=y)
    for code, test in [
        ("x, , 0.2, 0.9", lambda side: stats.ttest_1samp(x, 0.2, alternative=side)),
        ("x, y, 0, 0.9", lambda side: stats.ttest_ind(x, y, equal_var=False, alternative=side)),
        ("x, y, 0, 0.9, true", lambda side: stats.ttest_ind(x, y, alternative=side)),
    ]:
        found = [test(side) for side in sides]
        bounds = [each.confidence_interval(0.9) for each in found]
        s.run(f"t = tTest({code})")
        s.check("[t.tValue, t.df]", [found[0].statistic, found[0].df])
        s.check("t.stat.pValue", [each.pvalue for each in found], 1e-9, True)
        s.check("t.stat.lowerBound[0 2]", [bounds[0].low, bounds[2].low])
        s.check("t.stat.upperBound[0 1]", [bounds[0].high, bounds[1].high])
    law = stats.norm(x.mean() - y.mean(), np.sqrt(1 / 14 + 4 / 9))
    s.run("z = zTest(x, y, -1, 1, 2).stat")
    s.check("[z.pValue[2], z.lowerBound[0], z.upperBound[0]]", [law.cdf(-1), *law.interval(0.95)])
    ratio, law = x.var(ddof=1) / y.var(ddof=1), stats.f(13, 8)
    s.run("f = fTest(x, y, 0.5).stat")
    s.check("f.pValue[1]", law.cdf(ratio / 0.5))
    s.check("[f.upperBound[0], f.lowerBound[0]]", ratio / np.array(law.interval(0.95)))
    for flag in [True, False]:
        found = [stats.mannwhitneyu(y, x, flag, side, method="asymptotic") for side in sides]
        code = f"mannWhitneyUTest(x, y, {str(flag).lower()}).stat.pValue"
        s.check(code, [each.pvalue for each in found])
    s.check("ksTest(x, y).D", stats.ks_2samp(x, y).statistic)
    for count in [3, 4, 5, 6, 11, 12, 14]:
        s.run(f"w = shapiroTest(x[0:{count}])")
        s.check("[w.W, w.pValue]", stats.shapiro(x[:count]), 1e-5)
    s.run("a = anova(matrix(x, y join take(double(), 5)))")
    s.check("[a.fValue, a.pValue]", stats.f_oneway(x, y), 1e-9, True)
    counts = s.random.integers(5, 60, size=(3, 4))
    s.let(c=counts)
    s.check("chiSquareTest(c).pValue", stats.chi2_contingency(counts).pvalue, 1e-9, True)
    expected = counts[:, 1] * counts[:, 0].sum() / counts[:, 1].sum()
    pvalue = stats.chisquare(counts[:, 0], expected).pvalue
    s.check("chiSquareTest(c[0], c[1]).pValue", pvalue, 1e-9, True)
    data, group = s.draw(12, 3), np.arange(12) % 3
    s.let(m=data)
    found = MANOVA(data, np.c_[np.ones(12), group == 1, group == 2])
    wilks = found.mv_test([("group", np.eye(3)[1:])]).results["group"]["stat"].iloc[0, 0]
    s.check("manova(m, 0..11 % 3).lambda[0]", wilks)

    walks = np.cumsum(s.draw(70, 3), axis=0).round(2)
    s.let(w=walks)
    for trend in ["n", "c", "ct", "ctt"]:
        for ours, theirs in [("aic", "aic"), ("bic", "bic"), ("tstat", "t-stat"), ("max", None)]:
            found = stattools.adfuller(walks[:, 0], None, trend, theirs)
            s.run(f"a = adfuller(w[0], , `{trend}, `{ours})")
            s.check("[a.adfStat, a.pValue, a.usedLag, a.nobs]", found[:4], 1e-7, True)
            if theirs:
                s.check("a.icBest", found[5])
        s.check("a.criticalValues", list(found[4].values()))
        found = stattools.coint(walks[:, 0], walks[:, 1:], trend, maxlag=3)
        s.run(f"c = coint(w[0], w[1:3], `{trend}, , 3)")
        s.check("[c.tStat, c.pValue]", [found[0], found[1]], 1e-7, True)
        if trend != "n":
            s.check("c.criticalValues", found[2])


def regressions(s):
    x, w = s.draw(23, 3) * [1, 3, 0.5], s.random.integers(1, 5, size=23)
    y = (x @ [2, -1, 0.1] + 4 + s.draw(23)).round(2)
    s.let(x=x, y=y, w=w)
    s.run("t = table(x[0] as a, x[1] as b, x[2] as c, y, w)")
    s.run("parts = (t[0:3], t[3:3], t[3:23])")
    design = sm.add_constant(x)
    for code, found in [
        ("ols(y, x, true, 2)", sm.OLS(y, design).fit()),
        ("wls(y, x, w, true, 2)", sm.WLS(y, design, w).fit()),
        ("olsEx(parts, `y, `a`b`c, true, 2)", sm.OLS(y, design).fit()),
        ("olsEx(parts, `y, `a`b`c, false, 2)", sm.OLS(y, x).fit()),
    ]:
        s.run(f"r = {code}")
        s.check("r.Coefficient.beta", found.params)
        s.check("r.Coefficient.pvalue", found.pvalues, 1e-8, True)
        s.check("r.RegressionStat.statistics[0 1]", [found.rsquared, found.rsquared_adj])
        s.check("r.ANOVA.Significance[0]", found.f_pvalue, 1e-8, True)
    plain = sm.OLS(y, design).fit()
    s.check("residual(y, x, ols(y, x))", plain.resid)
    s.check("ols(y, (x[0] * 1e-9, x[1] * 1e9, x[2]))", plain.params * [1, 1e9, 1e-9, 1], 1e-9, True)
    twice = np.c_[design, 2 * x[:, 0], np.zeros(23)]
    s.check("ols(y, (x[0], x[1], x[2], 2 * x[0], 0 * x[0]))", linalg.pinv(twice) @ y)
    s.check("ols(y[0:2], x[0:2,])", linalg.pinv(design[:2]) @ y[:2])
    s.check("polyFit(x[1], y, 4)", np.polyfit(x[:, 1], y, 4)[::-1], 1e-8, True)
    s.check("predict(polyFit(x[1], y, 2, 1), 1 5)", np.polyval(np.polyfit(x[:, 1], y, 2), [1, 5]))

    exact, tight = {"tol": 1e-13, "max_iter": 10**5}, "tolerance=1e-13"
    chosen = {"alphas": [0.01, 0.1, 1.0], "cv": 5, **exact}
    for name, arguments, model, weights in [
        ("ridge", "3", linear_model.Ridge(3), None),
        ("ridge", "3, false, swColName=`w", linear_model.Ridge(3, fit_intercept=False), w),
        ("lasso", f"0.3, {tight}, swColName=`w", linear_model.Lasso(0.3, **exact), w),
        ("lasso", f"0.1, {tight}, positive=true", linear_model.Lasso(0.1, positive=True, **exact), None),
        ("elasticNet", f"0.4, 0.3, {tight}", linear_model.ElasticNet(0.4, l1_ratio=0.3, **exact), None),
        ("lassoCV", tight, linear_model.LassoCV(**chosen), None),
        ("elasticNetCV", f"{tight}, swColName=`w", linear_model.ElasticNetCV(**chosen), w),
    ]:
        model.fit(x, y, sample_weight=weights)
        s.run(f"m = {name}(parts, `y, `a`b`c, {arguments})")
        s.check("m.coefficients join m.intercept", [*model.coef_, model.intercept_], 1e-7)
        s.check("m.predict(t[0:3])", model.predict(x[:3]), 1e-7)
    lengths = np.linalg.norm(x - x.mean(axis=0), axis=0)
    for name, more, model in [
        ("ridge", "", linear_model.Ridge(0.05)),
        ("lasso", f", {tight}", linear_model.Lasso(0.05, **exact)),
    ]:
        model.fit(x / lengths, y)
        code = f"{name}Basic(y, x, 0, 0.05, normalize=true{more})"
        s.check(code, [model.intercept_, *(model.coef_ / lengths)], 1e-7)


def smooth_minimum(objective, start, constraints):
    options = {"ftol": 1e-14, "maxiter": 1000}
    return optimize.minimize(objective, start, method="SLSQP", constraints=constraints, options=options)


def programs(s):
    size = 6
    even = np.full(size, 1 / size)
    budget = {"type": "eq", "fun": lambda x: x.sum() - 1}
    s.run(f"ones = take(1.0, {size})$1:{size}")
    for _ in range(3):
        f, a, root = s.draw(size), s.draw(4, size), s.draw(size, size)
        b, h = (a @ even + s.random.uniform(0.05, 0.5, 4)).round(2), root @ root.T + np.eye(size)
        s.let(f=f, a=a, b=b, h=h)
        found = optimize.linprog(f, a, b, [np.ones(size)], [1], (-0.1, 0.6))
        for method in ["simplex", "interior-point"]:
            s.run(f"r = linprog(f, a, b, ones, [1], -0.1, 0.6, '{method}')")
            s.check("[r[0], f ** r[1]]", [found.fun] * 2, 1e-11)
            s.check("max(a ** r[1] - b, 0.0)", "b * 0", 1e-8)

        limits = [budget, {"type": "ineq", "fun": lambda x, a=a, b=b: b - a @ x}]
        found = smooth_minimum(lambda x, h=h, f=f: x @ h @ x / 2 + 5 * f @ x, even, limits)
        # The solution is the same in any unit, such as the tiny one of daily variances.
        for unit in [1, 1e-8]:
            s.run(f"r = quadprog(h * {unit}, 5 * f * {unit}, a, b, ones, [1])")
            s.check(f"r[0] / {unit}", found.fun, 1e-7)
            s.check("r[1]", found.x, 1e-5)

        most = round(even @ h @ even * 1.5, 2)
        limits.append({"type": "ineq", "fun": lambda x, h=h, most=most: most - x @ h @ x})
        found = smooth_minimum(lambda x, f=f: f @ x, even, limits)
        s.check(f"qclp(f, h * 1e-6, {most}e-6, a, b, ones, [1])[0]", found.fun, 1e-6)
        s.run("g = concatMatrix([a, ones * 0, cholesky(h, false)], false)")
        s.run(f"r = socp(f, g, b join sqrt({most}) join (f * 0), 4, [{size + 1}], ones, [1])")
        s.check("[r[2], r[3]]", [found.fun, 0], 1e-6)
        s.check("r[1]", found.x, 1e-3)
        # With room for any risk, the turnover goes from the dearest asset to the cheapest.
        code = f"qclp(f, h, 1000, , , ones, [1], {literal(even)}, 0.2)[0]"
        s.check(code, f @ even - 0.1 * np.ptp(f), 1e-7)

    # Costs and bounds of very different sizes.
    for f, need, most in [
        ([1e6, 1e-3, 2e-3], 2, 1.5),
        ([3, 1, 2], 2, 1e12),
        ([3, 1, 2], 2e-7, 1.5e-7),
        ([3, 1, 2], 2e9, 1.5e9),
    ]:
        found = optimize.linprog(f, [[-1, -1, -1]], [-1], bounds=(0, most / need))
        code = f"linprog({literal(f)}, take(-1, 3), [{literal(-need)}], , , 0, {literal(most)})[1] / {literal(need)}"
        s.check(code, found.x, 1e-11)

    # An assignment problem with many ties, whose corners are whole numbers.
    costs = s.random.integers(1, 3, size=(4, 4))
    s.let(f=costs.ravel(), a=np.r_[np.kron(np.eye(4), np.ones(4)), np.kron(np.ones(4), np.eye(4))])
    s.run("r = linprog(f, , , a, take(1, 8), 0)")
    s.check("r[0]", costs[optimize.linear_sum_assignment(costs)].sum(), 1e-11)
    s.check("r[1]", "round(r[1])", 1e-11)


def main():
    warnings.simplefilter("ignore")
    seed, folder = sys.argv[1:] or (1, Path(__file__).parent.parent / "golden" / "numerics")
    for write in [decompositions, distributions, hypotheses, regressions, programs]:
        script = Script(int(seed))
        write(script)
        path = Path(folder) / f"{write.__name__}.dos"
        path.write_text("\n".join([*script.lines, "print(made)\n"]))
        path.with_suffix(".out").write_text(f"{script.checks}\n")


if __name__ == "__main__":
    main()
