//! Fisher's exact test.

/// The two-sided p-value for `a` of `m` against `b` of `n`: the probability of a table at most as likely as this one.
pub fn p((a, m): (u32, u32), (b, n): (u32, u32)) -> f64 {
    let choose = |n: u32, k: u32| (0..k).map(|i| f64::from(n - i) / f64::from(i + 1)).product::<f64>();
    let total = a + b;
    let weight = |a: u32| choose(m, a) * choose(n, total - a);
    // The tolerance stops rounding errors from separating tables that are equally likely.
    let limit = weight(a) * (1.0 + 1e-9);
    let tail: f64 = (total.saturating_sub(n)..=total.min(m)).map(weight).filter(|weight| *weight <= limit).sum();
    (tail / choose(m + n, total)).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p_values_match_the_exact_fractions() {
        for (first, second, exact) in [
            ((2, 2), (0, 2), 2.0 / 6.0),
            ((4, 4), (0, 4), 2.0 / 70.0),
            ((3, 4), (1, 4), 34.0 / 70.0),
            ((3, 3), (0, 4), 1.0 / 35.0),
            ((1, 10), (11, 14), 7462.0 / 2_704_156.0),
            ((50, 100), (50, 100), 1.0),
            ((0, 0), (4, 4), 1.0),
        ] {
            for found in [p(first, second), p(second, first)] {
                assert!((found - exact).abs() < 1e-9, "{first:?} {second:?}: {found}");
            }
        }
    }
}
