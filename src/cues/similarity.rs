//! Scores a prompt or a queue item against each cue's `about` description.

use std::collections::BTreeSet;
use std::fmt;

use rust_stemmers::{Algorithm, Stemmer};

use super::embedding;
use super::scope::Scope;
use crate::{error, text};

// Tuned on tests/samples/cue-matching.json. A description matches if its score reaches the
// threshold and is near the best one.
const MODEL_THRESHOLD: f32 = 0.27;
const WORDS_THRESHOLD: f32 = 0.9;
const SHARE_OF_BEST: f32 = 0.8;
/// The start of a long prompt is enough to identify its topic.
const TOPIC_CHARACTERS: usize = 600;

// The usual BM25 parameters.
const K1: f32 = 1.2;
const B: f32 = 0.75;
const STOP_WORDS: &str = "a about after all also am an and any are as at be been before but by can could did do does \
    don for from had has have he her here his how i if in into is it its just let me my no not now of on or our out \
    please s she should so some t than that the their them then there these they this those to up us was we were what \
    when where which while who why will with without would you your";

#[derive(Clone, Copy, Debug)]
pub struct Similarity {
    score: f32,
    best: f32,
    by_model: bool,
}

impl Similarity {
    fn rank(scores: Vec<f32>, by_model: bool) -> Vec<Self> {
        let best = scores.iter().copied().fold(0.0, f32::max);
        scores.into_iter().map(|score| Self { score, best, by_model }).collect()
    }

    pub fn is_match(&self) -> bool {
        self.score >= self.threshold()
    }

    fn threshold(&self) -> f32 {
        (self.best * SHARE_OF_BEST).max(if self.by_model { MODEL_THRESHOLD } else { WORDS_THRESHOLD })
    }
}

impl fmt::Display for Similarity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = if self.by_model { "the model" } else { "shared words" };
        write!(f, "`about` scores {:.2} by {method} ({:.2} needed)", self.score, self.threshold())
    }
}

/// Returns each description's similarity to `topic`, and the model's error if it is installed but failed.
pub fn compare(scope: &Scope, topic: &str, descriptions: &[&str]) -> (Vec<Similarity>, Option<String>) {
    let topic = text::one_line(topic, TOPIC_CHARACTERS);
    match embedding::similarities(scope, &topic, descriptions) {
        Ok(Some(scores)) => (Similarity::rank(scores, true), None),
        other => (Similarity::rank(bm25(&topic, descriptions), false), other.err().as_ref().map(error::describe)),
    }
}

/// Scaled so that a word unique to one description scores about 1, however many descriptions there are.
fn bm25(topic: &str, descriptions: &[&str]) -> Vec<f32> {
    let documents: Vec<Vec<String>> = descriptions.iter().map(|description| stems(description)).collect();
    let count = documents.len() as f32;
    let mean_length = (documents.iter().map(Vec::len).sum::<usize>() as f32 / count).max(1.0);
    let idf = |frequency: f32| (1.0 + (count - frequency + 0.5) / (frequency + 0.5)).ln();
    let mut scores = vec![0.0; documents.len()];
    for stem in BTreeSet::from_iter(stems(topic)) {
        let weight = idf(documents.iter().filter(|document| document.contains(&stem)).count() as f32) / idf(1.0);
        for (score, document) in scores.iter_mut().zip(&documents) {
            let times = document.iter().filter(|other| **other == stem).count() as f32;
            *score += weight * times * (K1 + 1.0) / (times + K1 * (1.0 - B + B * document.len() as f32 / mean_length));
        }
    }
    scores
}

fn stems(text: &str) -> Vec<String> {
    let (stemmer, text) = (Stemmer::create(Algorithm::English), text.to_lowercase());
    let is_keyword = |word: &&str| !word.is_empty() && STOP_WORDS.split(' ').all(|stop| stop != *word);
    text.split(|c: char| !c.is_alphanumeric()).filter(is_keyword).map(|word| stemmer.stem(word).into()).collect()
}
