//! List prices, for estimating what a reply cost.

use serde::Deserialize;

use crate::model::Spend;

/// USD per million input tokens, as the tested client calculates them. The first match counts.
const INPUT_PRICES: [(&str, f64); 6] =
    [("opus-5-6", 4.0), ("opus", 5.0), ("sonnet-5-6", 2.0), ("sonnet", 3.0), ("haiku-5", 0.1), ("haiku", 1.0)];
/// The highest known price, so that a budget errs on the safe side.
const OTHER_INPUT_PRICE: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation: Option<CacheWrites>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct CacheWrites {
    ephemeral_1h_input_tokens: u64,
}

pub fn estimate(model: &str, usage: &Usage) -> Spend {
    let known = INPUT_PRICES.iter().find(|(name, _)| model.contains(name));
    let kept_an_hour = usage.cache_creation.unwrap_or_default().ephemeral_1h_input_tokens;
    let as_input = usage.input_tokens as f64
        + 5.0 * usage.output_tokens as f64
        + 1.25 * usage.cache_creation_input_tokens as f64
        + 0.75 * kept_an_hour as f64
        + 0.1 * usage.cache_read_input_tokens as f64;
    let counts =
        [usage.input_tokens, usage.output_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens];
    let usd = as_input * known.map_or(OTHER_INPUT_PRICE, |(_, price)| *price) / 1e6;
    Spend { usd, tokens: counts.into_iter().fold(0, u64::saturating_add) }
}
